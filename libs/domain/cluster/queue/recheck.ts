// gcs's recheck of what a scheduler proposes, on the present state.
import type { PlacementProposal, Proposal } from '#contracts';
import type { Context, Decision } from '../decision.js';
import { isJob } from '../entities.js';
import { stopAttempts } from '../jobs/end.js';
import { recheckPreemption } from '../preemption/recheck.js';
import { amountsOfPlaced } from '../projects/amounts.js';
import { excessOf, isLimited } from '../projects/quotas.js';
import { groupNameOf } from './pending.js';
import { pendingFor, place, type Refusal, refusalOf } from './placement.js';
import { protectionOf } from './policy.js';
import { recall, recheckQueue } from './queue-ahead.js';

function* recheckPlacement(context: Context, proposal: PlacementProposal): Decision<Refusal> {
  const { cluster, nowMs } = context;
  const { placements } = proposal;
  const pending = pendingFor(cluster, proposal);
  if (typeof pending === 'string') return pending;
  const refusal = refusalOf(cluster, pending, placements, { startsAtMs: nowMs });
  if (refusal) return refusal;
  const { owner, request } = pending;
  const counts = groupNameOf(pending) === undefined && isLimited(owner.account);
  if (counts && excessOf(owner.account, amountsOfPlaced(request, placements))) return 'over-limit';
  const { task = 0, backfilled } = proposal.kind === 'tasks' ? proposal : {};
  yield* place(context, owner, task, placements, {
    backfilled: isJob(owner) && owner.spec.preemptible ? backfilled : undefined,
  });
  return undefined;
}

function* yieldGroup(
  context: Context,
  { group: name, id, to }: Extract<Proposal, { kind: 'yield' }>,
): Decision<Refusal> {
  const { cluster, nowMs } = context;
  const [group, beneficiary] = [cluster.groups.get(name), cluster.groups.get(to)];
  if (group?.id !== id || !beneficiary) return 'not-waiting';
  const protection = protectionOf(group, beneficiary, nowMs);
  if (protection) return protection;
  const attempts = group.bundles.flatMap((bundle) => [...bundle.attempts]);
  yield { type: 'group.yielded', data: { group: name, project: group.project, to } };
  yield* stopAttempts(context, attempts, { reason: 'GROUP_MOVED', causePosition: cluster.position });
  return undefined;
}

function* recallQueue(
  { cluster }: Context,
  { job, node }: Extract<Proposal, { kind: 'recall' }>,
): Decision<Refusal> {
  const queued = [...(cluster.nodes.get(node)?.queuedAhead ?? [])].filter(({ placed }) => placed.job === job);
  yield* recall(queued, 'turn');
  return undefined;
}

/** Commits the proposal whole or refuses it, however old the state that it was made from. */
export function recheckProposal(context: Context, proposal: Proposal): Decision<Refusal> {
  if (proposal.kind === 'yield') return yieldGroup(context, proposal);
  if (proposal.kind === 'queue') return recheckQueue(context, proposal);
  if (proposal.kind === 'recall') return recallQueue(context, proposal);
  return proposal.kind === 'preempt'
    ? recheckPreemption(context, proposal)
    : recheckPlacement(context, proposal);
}
