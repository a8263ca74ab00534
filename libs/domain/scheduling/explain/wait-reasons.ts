/**
 * Why each job of a list waits, in a few words. An answer looks at every node, on the thread that places work.
 * So jobs that need the same share one answer, and those that come after a fixed amount of work get none.
 */
import { counted, type WaitExplanation } from '#contracts';
import { bundlesOf, type Job } from '../../cluster/index.js';
import { type Cause, causeOf, fitOn } from '../../fit/index.js';
import type { Entry } from '../queue/entry.js';
import { barredModelsFor, type SchedulerState } from '../state.js';
import { explainInGroup } from './in-group.js';
import { Inquiry } from './inquiry.js';
import { excessOver } from './limits.js';
import { prospectOnNodes } from './on-nodes.js';
import type { Sliced } from './slices.js';

/** An answer costs a step for each node, and for each task that must be placed at once. */
const MAX_STEPS = 20_000;
const LEAST_STEPS = 100;

const AT_LIMIT = 'at its limit';
const BEHIND = 'behind other work';

const lack = (what: string): [string, string] => [`lacks ${what}`, `lack ${what}`];
const are = (what: string): [string, string] => [`is ${what}`, `are ${what}`];

/** A node with the wrong label, or that cannot run the image, is left out: the job was never meant for it. */
const WORDINGS: Partial<Record<Cause, [one: string, several: string]>> = {
  draining: are('draining'),
  maintenance: are('due for maintenance'),
  quarantined: are('quarantined'),
  excluded: ['failed it', 'failed it'],
  paused: are('paused'),
  gpu: lack('free GPUs'),
  devices: lack('free devices'),
  custom: lack('a resource'),
  cpu: lack('free cores'),
  memory: lack('free memory'),
  withheld: lack('free memory'),
  veto: lack('free memory'),
  'other-project': ['runs another project', 'run other projects'],
  'task-limit': are('full'),
};

function lackOf({ state, line, nowMs }: Inquiry, entry: Entry): string {
  const { demands, purpose } = entry.requestClass.request;
  const [demand] = demands;
  if (!demand || demands.length > 1) return `needs room for ${demands.length} at once`;
  const { unreserved } = state.reservations.against(entry, line);
  const options = {
    purpose,
    unreserved,
    endsAtMs: nowMs + entry.pending.runMs,
    project: entry.pending.owner.project,
  };
  const counts = new Map<string, { wording: [string, string]; nodes: number }>();
  for (const node of state.nodes.all.values()) {
    const cause = causeOf(fitOn(node, demand, options));
    if (cause === 'reserved') return BEHIND;
    // That leaves only the search for devices, and limits on GPU models.
    if (!cause)
      return demand.claims || barredModelsFor(entry, line).length === 0 ? 'waits for devices' : AT_LIMIT;
    const wording = WORDINGS[cause];
    if (wording) counts.set(wording[0], { wording, nodes: (counts.get(wording[0])?.nodes ?? 0) + 1 });
  }
  const [most] = [...counts.values()].sort((a, b) => b.nodes - a.nodes);
  return most ? `${counted(most.nodes, 'node')} ${most.wording[most.nodes === 1 ? 0 : 1]}` : 'waits for room';
}

/** What can be told without a look at the nodes. */
function plainReasonOf(inquiry: Inquiry, job: Job, entry: Entry): string | undefined {
  const { cluster, nodes, reservations } = inquiry.state;
  const inGroup = job.spec.group !== undefined;
  if (inGroup && bundlesOf(cluster, job).some(({ node }) => !node)) return 'its group waits';
  const excess = inGroup ? undefined : excessOver(inquiry, entry);
  if (excess)
    return excess.needed > excess.limit ? 'larger than its limit' : excess.reserved ? BEHIND : AT_LIMIT;
  if (nodes.all.size === 0) return 'no nodes';
  const own = reservations.of(entry.subqueue);
  return own?.entry === entry && own.nodes.size + own.bundles.size > 0 ? 'has a reservation' : undefined;
}

function* reasonOf(inquiry: Inquiry, job: Job, entries: readonly Entry[]): Sliced<string> {
  const inGroup = job.spec.group !== undefined;
  const prospects: WaitExplanation['prospect'][] = [];
  for (const entry of entries)
    prospects.push(
      inGroup
        ? (yield* explainInGroup(inquiry, entry, job)).prospect
        : yield* prospectOnNodes(inquiry, entry),
    );
  if (prospects.includes('never')) return 'never fits';
  const waiting = entries[prospects.indexOf('wait')];
  if (!waiting) return 'starting';
  return inGroup ? 'its group is full' : lackOf(inquiry, waiting);
}

/** Equal for entries that see the same room. */
function keyOf({ state: { cluster, nodes, reservations }, line }: Inquiry, entry: Entry): unknown {
  const { requestClass, pending } = entry;
  const reserved =
    requestClass.group === undefined
      ? reservations.against(entry, line).reservations.map(({ rank }) => rank)
      : !!reservations.bundlesKeptFrom(entry, line);
  return [
    requestClass.key,
    reserved,
    barredModelsFor(entry, line),
    cluster.expiring.size > 0 && pending.runMs,
    nodes.hasExclusive && pending.owner.project,
  ];
}

function* reasonsOf(inquiry: Inquiry, ids: readonly string[]): Sliced<Record<string, string>> {
  const { cluster, nodes, queue } = inquiry.state;
  const answers = new Map<string, string>();
  const reasons: Record<string, string> = {};
  let steps = 0;
  function* sharedReasonOf(job: Job, entries: readonly Entry[]): Sliced<string | undefined> {
    const key = JSON.stringify(entries.map((entry) => keyOf(inquiry, entry)));
    if (!answers.has(key) && steps < MAX_STEPS) {
      const members = entries[0]?.pending.request.demands.length ?? 0;
      steps += Math.max(LEAST_STEPS, entries.length * nodes.all.size + members);
      answers.set(key, yield* reasonOf(inquiry, job, entries));
    }
    return answers.get(key);
  }
  for (const job of ids.flatMap((id) => cluster.jobs.get(id) ?? [])) {
    const entries = job.held ? [] : queue.entriesOf(job);
    const [entry] = entries;
    const reason = job.preemptions
      ? 'room is being made'
      : entry && (plainReasonOf(inquiry, job, entry) ?? (yield* sharedReasonOf(job, entries)));
    if (reason) reasons[job.id] = reason;
    yield;
  }
  return reasons;
}

/** By id. A job that has nothing in the queue, and no room being made for it, is left out. */
export function* waitReasons(
  state: SchedulerState,
  ids: readonly string[],
  nowMs: number,
): Sliced<Record<string, string>> {
  const inquiry = new Inquiry(state, nowMs);
  return yield* inquiry.run(reasonsOf(inquiry, ids));
}
