// Why work that runs in no group is not placed, from the same limits, reservations and filters that would place it.
import { counted, type Demand, type WaitExplanation } from '#contracts';
import { isJob, missingBundles, tellExcess } from '../../cluster/index.js';
import {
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
} from '../../fit/index.js';
import { placeOnCleared, searchOnCleared } from '../nodes/cleared.js';
import type { Entry } from '../queue/entry.js';
import type { Binding } from '../reservations/reservations.js';
import { fitOptionsOf, sourceFor, withoutModels } from '../state.js';
import { gapTimeoutMsOf } from './gap.js';
import { type Inquiry, told } from './inquiry.js';
import { excessOver, forbiddenModelsOf, limitOf, modelExcessesOf, toldOfLimit } from './limits.js';
import { entryNotes, reservationNotes, workerNotes } from './notes.js';
import { mapInSlices, type Sliced } from './slices.js';
import { withoutExclusions } from './variants.js';

const MAX_DEMANDS = 8;
const TOO_LARGE = 'its placements and devices do not fit in one message; split it, or ask for fewer devices';

/** The verdicts on the demand that the fewest nodes have room for, and a line that counts them. */
function* survey(
  nodes: readonly NodeInfo[],
  entry: Entry,
  { emptied, ...options }: FitOptions & { emptied?: boolean },
): Sliced<{ verdicts: Verdict[]; summary: string }> {
  const { request, distinct } = entry.requestClass;
  const barred = new Set(request.strategy === 'STRICT_SPREAD' ? request.survivors : []);
  const surveyed: { demand: Demand; verdicts: Verdict[] }[] = [];
  for (const demand of distinct.slice(0, MAX_DEMANDS)) {
    const verdictOn = (node: NodeInfo): Verdict => ({
      node,
      cause: barred.has(node.name) ? 'survivor' : causeOf(fitOn(node, demand, options)),
    });
    // A search for one node's devices may take milliseconds.
    surveyed.push({ demand, verdicts: yield* mapInSlices(nodes, verdictOn, demand.claims ? 1 : undefined) });
  }
  const room = (verdicts: Verdict[]): number => verdicts.filter(({ cause }) => !cause).length;
  const [scarcest] = surveyed.sort((a, b) => room(a.verdicts) - room(b.verdicts));
  if (!scarcest) return { verdicts: [], summary: '' };
  const { demand, verdicts } = scarcest;
  const { owner } = entry.pending;
  const bundle =
    !isJob(owner) && distinct.length > 1 && missingBundles(owner)[request.demands.indexOf(demand)];
  const which = bundle ? `for bundle ${bundle.index}, ` : '';
  return { verdicts, summary: needOf(request) + which + tally(verdicts, demand, { noun: 'node', emptied }) };
}

function fitsWith({ state, line }: Inquiry, entry: Entry, options: Partial<FitOptions> = {}): boolean {
  const { key, request, distinct } = entry.requestClass;
  const binding = state.reservations.against(entry, line);
  const transaction = new NodeTransaction(sourceFor(state, entry, binding), distinct, {
    ...fitOptionsOf(entry, binding, line),
    devices: state.devices.search(key, true),
    ...options,
  });
  const fits = typeof placeAll(transaction, request) !== 'string';
  rollBack(transaction);
  return fits;
}

/** Why it could not start even if all else were gone, if that is so. */
function* hopelessness(inquiry: Inquiry, entry: Entry): Sliced<WaitExplanation | undefined> {
  const { cluster } = inquiry.state;
  const unexcluded = withoutExclusions(entry);
  const { requestClass } = unexcluded;
  const emptied = yield* inquiry.emptiedFor(entry.pending.owner);
  if (placeOnCleared(cluster, requestClass, emptied) === 'impossible') {
    const devices = searchOnCleared(cluster, requestClass);
    const { summary } = yield* survey(emptied, unexcluded, {
      purpose: requestClass.request.purpose,
      devices,
      emptied: true,
    });
    const details = [
      'the present nodes could not hold it even if they were empty',
      ...(devices?.reasons ?? []),
    ];
    return { ...told('never', summary), details };
  }
  yield;
  const excess = modelExcessesOf(entry).find(({ needed, limit }) => needed > limit);
  const models = forbiddenModelsOf(entry);
  const allowed = excess ? yield* mapInSlices(emptied, (node) => withoutModels(node, models)) : [];
  return excess && placeOnCleared(cluster, requestClass, allowed) === 'impossible'
    ? toldOfLimit(excess)
    : undefined;
}

/** The room at the moment at which the work was tried, so that the reasons agree with the verdict. */
interface Trial {
  readonly fits: boolean;
  readonly nodes: readonly NodeInfo[];
  readonly binding: Binding;
}

/** What keeps it off the nodes as they are. */
function* explainRoom(
  inquiry: Inquiry,
  entry: Entry,
  { fits, nodes, binding }: Trial,
): Sliced<WaitExplanation> {
  const { state, line } = inquiry;
  const { requestClass, pending } = entry;
  const devices = state.devices.search(requestClass.key, true);
  // GPUs that a limit bars are told apart, and must not read as reserved.
  const { unreserved } = binding;
  const options = { ...fitOptionsOf(entry, binding, line), unreserved, devices };
  const { verdicts, summary } = yield* survey(nodes, entry, options);
  yield;
  const barred = fits ? [] : modelExcessesOf(entry);
  const binds = barred.length > 0 && fitsWith(inquiry, entry, { unreserved }) ? barred.shift() : undefined;
  const reserved = verdicts.flatMap(({ node, cause }) => (cause === 'reserved' ? node.name : []));
  const others = binding.reservations.filter(({ nodes }) => reserved.some((node) => nodes.has(node)));
  const details = [
    ...barred.map((excess) => `it may not take GPUs of every model: ${tellExcess(excess)}`),
    ...reservationNotes(inquiry, entry, others),
    ...workerNotes(inquiry, verdicts, pending.owner),
    ...devices.reasons,
  ];
  return {
    prospect: fits ? 'fits' : 'wait',
    summary: binds ? tellExcess(binds) : summary,
    details,
    timedOut: devices.timedOut,
    limit: binds && limitOf(binds),
    gapTimeoutMs: fits
      ? undefined
      : yield* gapTimeoutMsOf(inquiry, entry, others, verdicts, (it) => canStart(inquiry, it)),
  };
}

function canStart(inquiry: Inquiry, entry: Entry): boolean {
  return !excessOver(inquiry, entry) && fitsWith(inquiry, entry);
}

/** The verdict alone, which costs less than its reasons. */
export function* prospectOnNodes(inquiry: Inquiry, entry: Entry): Sliced<WaitExplanation['prospect']> {
  if (entry.requestClass.obstacle === 'too-large') return 'never';
  if (canStart(inquiry, entry)) return 'fits';
  return (yield* hopelessness(inquiry, entry)) ? 'never' : 'wait';
}

export function* explainOnNodes(inquiry: Inquiry, entry: Entry): Sliced<WaitExplanation> {
  const { cluster, nodes, reservations } = inquiry.state;
  if (entry.requestClass.obstacle === 'too-large') return told('never', TOO_LARGE);
  const excess = excessOver(inquiry, entry);
  if (excess && excess.needed > excess.limit) return toldOfLimit(excess);
  const fits = !excess && fitsWith(inquiry, entry);
  const trial = { fits, nodes: [...nodes.all.values()], binding: reservations.against(entry, inquiry.line) };
  yield;
  const hopeless = fits ? undefined : yield* hopelessness(inquiry, entry);
  const explanation = hopeless ?? (excess ? toldOfLimit(excess) : yield* explainRoom(inquiry, entry, trial));
  if (!hopeless && excess?.reserved) {
    const rivals = reservations.before(entry, inquiry.line);
    explanation.gapTimeoutMs = yield* gapTimeoutMsOf(inquiry, entry, rivals, [], (it) =>
      canStart(inquiry, it),
    );
  }
  const dead = explanation.limit
    ? 0
    : [...cluster.nodes.values()].filter(({ life }) => life === 'dead').length;
  const leftOut = dead > 0 ? [`this leaves out ${counted(dead, 'dead node')}`] : [];
  return { ...explanation, details: [...entryNotes(entry), ...leftOut, ...explanation.details] };
}
