// Why a job or group is not placed, from the same queue, policy and filters that would place it.
import { counted, type Demand, formatBytes, type WaitExplanation, type WaitingWork } from '#contracts';
import {
  bundleInfoOf,
  bundlesOf,
  emptyNodeInfoOf,
  excessOf,
  gateOf,
  type Group,
  isJob,
  type Job,
  type Line,
  missingBundles,
  needOfPending,
  tellExcess,
  tellKeptOff,
  waitForGroup,
} from '../cluster/index.js';
import {
  BundleTransaction,
  causeOf,
  type FitOptions,
  fitOn,
  needOf,
  type NodeInfo,
  NodeTransaction,
  placeAll,
  rollBack,
  tally,
  type Verdict,
} from '../fit/index.js';
import { emptiedNodes, placeOnCleared, searchOnCleared } from './nodes/cleared.js';
import { type Entry, newRequestClass } from './queue/entry.js';
import type { Binding } from './reservations/reservations.js';
import { fitOptionsOf, lineAt, type SchedulerState, sourceFor } from './state.js';

const MAX_DEMANDS = 8;
const MAX_NOTES = 5;
const TOO_LARGE = 'its placements and devices do not fit in one message; split it, or ask for fewer devices';
const NEVER_IN_BUNDLES = 'its bundles could not hold it even if they were empty';
const PAUSES = {
  'shutting-down': 'it was shutting down',
  'task-limit': 'it was at its task limit',
  unacknowledged: 'it did not answer a dispatch',
  load: 'it had too little free memory',
};

function noteOnWorker(
  { cluster }: SchedulerState,
  { node, cause }: Verdict,
  work: Job | Group,
): string | undefined {
  const { name, withheldBytes = 0, reportedBytes = 0 } = node;
  if (cause === 'quarantined' || cause === 'excluded') return tellKeptOff(cluster, work, name);
  const pause = cluster.nodes.get(name)?.pause;
  if (cause === 'paused' && pause) {
    const { reason, neededBytes, freeBytes } = pause;
    const figures =
      neededBytes === undefined || freeBytes === undefined
        ? ''
        : ` (${formatBytes(neededBytes)} needed, ${formatBytes(freeBytes)} free)`;
    return `${name} is paused: ${PAUSES[reason]}${figures}`;
  }
  if (cause === 'withheld')
    return `${name} gets no reservation of ${formatBytes(withheldBytes)} or more until it reports that much free`;
  return cause === 'veto' ? `${name} last reported ${formatBytes(reportedBytes)} of free memory` : undefined;
}

/** The figures behind the first few quarantines, pauses, withheld sizes and vetoes. */
function workerNotes(state: SchedulerState, verdicts: readonly Verdict[], work: Job | Group): string[] {
  return [...new Set(verdicts.flatMap((verdict) => noteOnWorker(state, verdict, work) ?? []))].slice(
    0,
    MAX_NOTES,
  );
}

function entryNotes({ pending: { owner, request }, requestClass }: Entry): string[] {
  const notes = [];
  const memoryBytes = request.demands[0]?.memoryBytes ?? 0;
  if (isJob(owner) && memoryBytes !== owner.spec.demand.memoryBytes)
    notes.push(`its memory was raised to ${formatBytes(memoryBytes)} after it ran out`);
  if (requestClass.obstacle === 'gave-up')
    notes.push('the search for an arrangement gave up; it runs again when room frees');
  return notes;
}

/** Whoever may ask about the work may see its own project, and perhaps no other. */
function nameAsToldTo(asker: Entry, holder: Entry): string {
  const { owner } = holder.pending;
  if (holder === asker) return 'it';
  if (owner.project !== asker.pending.owner.project) return "another project's work";
  return isJob(owner) ? `job ${owner.id}` : `group ${owner.name}`;
}

function holdNotes(
  { reservations }: SchedulerState,
  entry: Entry,
  binding: Binding,
  verdicts: readonly Verdict[],
): string[] {
  const own = reservations.of(entry.subqueue);
  const held = verdicts.filter(({ cause }) => cause === 'reserved');
  const others = binding.reservations.filter(({ nodes }) => held.some(({ node }) => nodes.has(node.name)));
  return [...(own?.nodes.size ? [own] : []), ...others].map(
    (hold) =>
      `capacity on ${counted(hold.nodes.size, 'node')} is held for ${nameAsToldTo(entry, hold.entry)} as it frees`,
  );
}

/** The verdicts on the demand that the fewest nodes have room for, and a line that counts them. */
function survey(
  nodes: readonly NodeInfo[],
  entry: Entry,
  { emptied, ...options }: FitOptions & { emptied?: boolean },
): { verdicts: Verdict[]; summary: string } {
  const { request, distinct } = entry.requestClass;
  const barred = new Set(request.strategy === 'STRICT_SPREAD' ? request.survivors : []);
  const verdictsOn = (demand: Demand): Verdict[] =>
    nodes.map((node) => ({
      node,
      cause: barred.has(node.name) ? 'survivor' : causeOf(fitOn(node, demand, options)),
    }));
  const room = (verdicts: Verdict[]): number => verdicts.filter(({ cause }) => !cause).length;
  const [scarcest] = distinct
    .slice(0, MAX_DEMANDS)
    .map((demand) => ({ demand, verdicts: verdictsOn(demand) }))
    .sort((a, b) => room(a.verdicts) - room(b.verdicts));
  if (!scarcest) return { verdicts: [], summary: '' };
  const { demand, verdicts } = scarcest;
  const { owner } = entry.pending;
  const bundle =
    !isJob(owner) && distinct.length > 1 && missingBundles(owner)[request.demands.indexOf(demand)];
  const which = bundle ? `for bundle ${bundle.index}, ` : '';
  return { verdicts, summary: needOf(request) + which + tally(verdicts, demand, { noun: 'node', emptied }) };
}

function withoutExclusions(entry: Entry): Entry {
  const { pending, requestClass } = entry;
  const demands = pending.request.demands.map((demand) => ({ ...demand, excluded: undefined }));
  const request = { ...pending.request, demands };
  return { ...entry, requestClass: newRequestClass(requestClass.key, { ...pending, request }) };
}

function explainOnNodes(state: SchedulerState, entry: Entry, line: Line): WaitExplanation {
  const { cluster, nodes, reservations } = state;
  const { requestClass, pending } = entry;
  const { key, request, obstacle } = requestClass;
  if (obstacle === 'too-large')
    return { prospect: 'never', summary: TOO_LARGE, details: [], timedOut: false };
  const excess = excessOf(pending.owner.account, needOfPending(pending));
  if (excess) return { prospect: 'wait', summary: tellExcess(excess), details: [], timedOut: false };
  const { purpose } = request;
  const devices = state.devices.search(key, true);
  const binding = reservations.against(entry, line);
  const options = { ...fitOptionsOf(entry, binding, line), devices };
  const now = survey([...nodes.all.values()], entry, options);
  const transaction = new NodeTransaction(sourceFor(state, entry, binding), requestClass.distinct, options);
  const fits = typeof placeAll(transaction, request) !== 'string';
  rollBack(transaction);
  const dead = [...cluster.nodes.values()].filter(({ life }) => life === 'dead').length;
  const details = [
    ...entryNotes(entry),
    ...(dead > 0 ? [`this leaves out ${counted(dead, 'dead node')}`] : []),
  ];

  // A drain, a quarantine and an exclusion may be lifted, so such a node still counts as one that could hold the work.
  const emptied = fits
    ? []
    : emptiedNodes(cluster, nodes.all, pending.owner).map((node) => ({
        ...node,
        draining: false,
        quarantined: false,
      }));
  const unexcluded = withoutExclusions(entry);
  if (!fits && placeOnCleared(cluster, unexcluded.requestClass, emptied) === 'impossible') {
    const search = searchOnCleared(cluster, requestClass);
    const { summary } = survey(emptied, unexcluded, { purpose, devices: search, emptied: true });
    details.push('the present nodes could not hold it even if they were empty', ...(search?.reasons ?? []));
    return { prospect: 'never', summary, details, timedOut: false };
  }
  details.push(
    ...holdNotes(state, entry, binding, now.verdicts),
    ...workerNotes(state, now.verdicts, pending.owner),
    ...devices.reasons,
  );
  return { prospect: fits ? 'fits' : 'wait', summary: now.summary, details, timedOut: devices.timedOut };
}

/** Tries the work on its placed bundles, as they are or as if they and their nodes were empty. */
function tryBundles(
  state: SchedulerState,
  { requestClass }: Entry,
  job: Job,
  ignoreUse: boolean,
): { told: WaitExplanation; unsure: boolean } {
  const { cluster } = state;
  const { key, request, distinct } = requestClass;
  const unused = cluster.devices.unused();
  const placed = bundlesOf(cluster, job).flatMap((bundle) => {
    const node =
      bundle.node &&
      (ignoreUse ? emptyNodeInfoOf(unused, bundle.node) : state.nodes.all.get(bundle.node.name));
    return node ? { node, bundle: bundleInfoOf(bundle, node, { ignoreUse }) } : [];
  });
  const devices = state.devices.search(key, true);
  const nodes = new Map(placed.map(({ node }) => [node.name, node]));
  const transaction = new BundleTransaction(
    placed.map(({ bundle }) => bundle),
    nodes,
    { devices },
  );
  const [demand = job.spec.demand] = distinct;
  const verdicts = placed.map(({ node, bundle }) => ({
    node: { ...node, ...bundle.left },
    cause: causeOf(transaction.fit(bundle, node, demand)),
  }));
  const need =
    request.demands.length > 1 ? `it needs room for ${request.demands.length} tasks at once; ` : '';
  const told: WaitExplanation = {
    prospect: typeof placeAll(transaction, request) === 'string' ? 'wait' : 'fits',
    summary: `${need}in group ${job.spec.group}, ${tally(verdicts, demand, { noun: 'bundle', emptied: ignoreUse })}`,
    details: [...workerNotes(state, verdicts, job), ...devices.reasons],
    timedOut: devices.timedOut,
  };
  return { told, unsure: devices.unsure };
}

function explainInGroup(state: SchedulerState, entry: Entry, job: Job): WaitExplanation {
  const { told: now } = tryBundles(state, entry, job, false);
  now.details.unshift(...entryNotes(entry));
  if (now.prospect === 'fits') return now;
  if (bundlesOf(state.cluster, job).some(({ node }) => !node))
    return { ...now, summary: waitForGroup(job.spec.group ?? ''), details: [now.summary, ...now.details] };
  const { told: empty, unsure } = tryBundles(state, withoutExclusions(entry), job, true);
  if (empty.prospect === 'fits' || unsure) return now;
  return { ...empty, prospect: 'never', details: [...entryNotes(entry), NEVER_IN_BUNDLES, ...empty.details] };
}

function explainEntry(state: SchedulerState, entry: Entry, line: Line): WaitExplanation {
  const { owner } = entry.pending;
  const gate = gateOf(state.cluster, entry.pending);
  if (gate !== undefined) return { prospect: 'wait', summary: gate, details: [], timedOut: false };
  return isJob(owner) && owner.spec.group !== undefined
    ? explainInGroup(state, entry, owner)
    : explainOnNodes(state, entry, line);
}

export function explain(
  state: SchedulerState,
  { kind, name }: Omit<WaitingWork, 'position'>,
  nowMs: number,
): WaitExplanation {
  const { cluster, nodes, queue } = state;
  nodes.refresh();
  queue.refresh();
  const owner = kind === 'job' ? cluster.jobs.get(name) : cluster.groups.get(name);
  const accounts = (owner ? queue.entriesOf(owner) : []).map((entry) =>
    explainEntry(state, entry, lineAt(state, nowMs)),
  );
  const backingOff = owner && isJob(owner) ? owner.tasks.backingOffCount : 0;
  if (backingOff > 0) {
    const summary = `it is backing off before the retry of ${counted(backingOff, 'task')}`;
    accounts.push({ prospect: 'wait', summary, details: [], timedOut: false });
  }
  // Tasks whose memory was raised wait apart from the rest; the worst news is the most useful.
  const worst =
    accounts.find((it) => it.prospect === 'never') ?? accounts.find((it) => it.prospect === 'wait');
  return (
    worst ??
    accounts[0] ?? { prospect: 'fits', summary: 'nothing of it is waiting', details: [], timedOut: false }
  );
}
