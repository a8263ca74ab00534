/**
 * Why each job of a list waits, in a few words. An answer looks at every node, and the scheduler places nothing
 * meanwhile. So jobs that need the same share one answer, and those that come after a fixed amount of work get none.
 */
import { counted } from '#contracts';
import { bundlesOf, type Job } from '../cluster/index.js';
import { type Cause, failedFilter } from '../fit/index.js';
import { explain } from './explain.js';
import type { Entry } from './queue/entry.js';
import type { SchedulerState } from './state.js';

/** An answer costs a step for each node, and for each task that must be placed at once. */
const MAX_STEPS = 20_000;
const LEAST_STEPS = 100;

const lack = (what: string): [string, string] => [`lacks ${what}`, `lack ${what}`];
const are = (what: string): [string, string] => [`is ${what}`, `are ${what}`];

/** A node with the wrong label is left out: the job was never meant for it. */
const WORDINGS: Partial<Record<Cause, [one: string, several: string]>> = {
  draining: are('draining'),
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
  'task-limit': are('full'),
};

function lackOf({ nodes }: SchedulerState, { requestClass: { request } }: Entry): string {
  const { demands, purpose } = request;
  const [demand] = demands;
  if (!demand || demands.length > 1) return `needs room for ${demands.length} at once`;
  const counts = new Map<string, { wording: [string, string]; nodes: number }>();
  for (const node of nodes.all.values()) {
    const refusal = failedFilter(node, demand, purpose);
    // The filters leave only the search for devices, and what is held for others.
    if (!refusal) return demand.claims ? 'waits for devices' : 'behind older work';
    const wording = WORDINGS[refusal.cause];
    if (wording) counts.set(wording[0], { wording, nodes: (counts.get(wording[0])?.nodes ?? 0) + 1 });
  }
  const [most] = [...counts.values()].sort((a, b) => b.nodes - a.nodes);
  return most ? `${counted(most.nodes, 'node')} ${most.wording[most.nodes === 1 ? 0 : 1]}` : 'waits for room';
}

function reasonOf(state: SchedulerState, job: Job, entry: Entry, nowMs: number): string {
  const inGroup = job.spec.group !== undefined;
  if (inGroup && bundlesOf(state.cluster, job).some(({ node }) => !node)) return 'its group waits';
  if (state.nodes.all.size === 0) return 'no nodes';
  const { prospect } = explain(state, { kind: 'job', name: job.id }, nowMs);
  if (prospect !== 'wait') return prospect === 'fits' ? 'starting' : 'never fits';
  return inGroup ? 'its group is full' : lackOf(state, entry);
}

/** By id. A job that has nothing in the queue is left out. */
export function waitReasons(
  state: SchedulerState,
  ids: readonly string[],
  nowMs: number,
): Record<string, string> {
  const { cluster, nodes, queue } = state;
  nodes.refresh();
  queue.refresh();
  const answers = new Map<string, string>();
  const reasons: Record<string, string> = {};
  let steps = 0;
  for (const job of ids.flatMap((id) => cluster.jobs.get(id) ?? [])) {
    const entries = queue.entriesOf(job);
    const [entry] = entries;
    if (!entry || job.held) continue;
    const key = [job.spec.priority, ...entries.map(({ requestClass }) => requestClass.key)].join('\n');
    if (!answers.has(key) && steps < MAX_STEPS) {
      steps += Math.max(LEAST_STEPS, entries.length * nodes.all.size + entry.pending.request.demands.length);
      answers.set(key, reasonOf(state, job, entry, nowMs));
    }
    const answer = answers.get(key);
    if (answer) reasons[job.id] = answer;
  }
  return reasons;
}
