// Why a job that runs inside a group is not placed.
import type { WaitExplanation } from '#contracts';
import { bundleInfoOf, bundlesOf, emptyNodeInfoOf, type Job, waitForGroup } from '../../cluster/index.js';
import { BundleTransaction, causeOf, placeAll, tally, type Verdict } from '../../fit/index.js';
import type { Entry } from '../queue/entry.js';
import { gapTimeoutMsOf } from './gap.js';
import type { Inquiry } from './inquiry.js';
import { entryNotes, reservationNotes, workerNotes } from './notes.js';
import type { Sliced } from './slices.js';
import { withoutExclusions } from './variants.js';

const NEVER_IN_BUNDLES = 'its bundles could not hold it even if they were empty';

interface Trial {
  readonly explanation: WaitExplanation;
  readonly verdicts: readonly Verdict[];
  readonly unsure: boolean;
}

/** Tries the work on its placed bundles, as they are or as if they and their nodes were empty. */
function tryBundles(inquiry: Inquiry, entry: Entry, job: Job, ignoreUse: boolean): Trial {
  const { state, line, nowMs } = inquiry;
  const { cluster } = state;
  const { key, request, distinct } = entry.requestClass;
  const unused = cluster.devices.unused();
  const reserved = ignoreUse ? undefined : state.reservations.bundlesKeptFrom(entry, line);
  const placed = bundlesOf(cluster, job).flatMap((bundle) => {
    const node =
      bundle.node &&
      (ignoreUse ? emptyNodeInfoOf(unused, bundle.node) : state.nodes.all.get(bundle.node.name));
    return node
      ? { node, bundle: bundleInfoOf(bundle, node, { ignoreUse }), isReserved: !!reserved?.has(bundle) }
      : [];
  });
  const devices = state.devices.search(key, true);
  const transaction = new BundleTransaction(
    placed.flatMap(({ bundle, isReserved }) => (isReserved ? [] : bundle)),
    new Map(placed.map(({ node }) => [node.name, node])),
    { devices, endsAtMs: nowMs + entry.pending.runMs, project: job.project },
  );
  const [demand = job.spec.demand] = distinct;
  const verdicts = placed.map(({ node, bundle, isReserved }): Verdict => ({
    node: { ...node, ...bundle.left },
    cause: causeOf(transaction.fit(bundle, node, demand)) ?? (isReserved ? 'reserved' : undefined),
  }));
  const need =
    request.demands.length > 1 ? `it needs room for ${request.demands.length} tasks at once; ` : '';
  const explanation: WaitExplanation = {
    prospect: typeof placeAll(transaction, request) === 'string' ? 'wait' : 'fits',
    summary: `${need}in group ${job.spec.group}, ${tally(verdicts, demand, { noun: 'bundle', emptied: ignoreUse })}`,
    details: [...workerNotes(inquiry, verdicts, job), ...devices.reasons],
    timedOut: devices.timedOut,
  };
  return { explanation, verdicts, unsure: devices.unsure };
}

export function* explainInGroup(inquiry: Inquiry, entry: Entry, job: Job): Sliced<WaitExplanation> {
  const { cluster, reservations } = inquiry.state;
  const { explanation: now, verdicts } = tryBundles(inquiry, entry, job, false);
  const others = verdicts.some(({ cause }) => cause === 'reserved')
    ? reservations.before(entry, inquiry.line)
    : [];
  now.details.unshift(...entryNotes(entry), ...reservationNotes(inquiry, entry, others));
  if (now.prospect === 'fits') return now;
  if (bundlesOf(cluster, job).some(({ node }) => !node))
    return { ...now, summary: waitForGroup(job.spec.group ?? ''), details: [now.summary, ...now.details] };
  yield;
  const { explanation: empty, unsure } = tryBundles(inquiry, withoutExclusions(entry), job, true);
  if (empty.prospect !== 'fits' && !unsure)
    return {
      ...empty,
      prospect: 'never',
      details: [...entryNotes(entry), NEVER_IN_BUNDLES, ...empty.details],
    };
  const canStart = (it: Entry): boolean =>
    tryBundles(inquiry, it, job, false).explanation.prospect === 'fits';
  return { ...now, gapTimeoutMs: yield* gapTimeoutMsOf(inquiry, entry, others, verdicts, canStart) };
}
