// Which pending work may be placed, and at whose cost.
import type { LedgerEvent } from '#contracts';
import type { Cluster } from '../cluster.js';
import { type Group, isJob } from '../entities.js';
import type { Account } from '../projects/shares.js';
import { type Line, type OrderRule, urgencyOf, type Waiting } from './order.js';
import { bundlesOf, type Pending } from './pending.js';

/** Keeps work out of the queue, whatever room there is. Such work holds nothing and launches no node. */
interface Gate {
  /** What the work waits for, if anything. `berth why` prints it, and it is the key under which the work sleeps. */
  blocks(cluster: Cluster, pending: Pending): string | undefined;
  /** The wait that the event may end. The work that sleeps under it is asked again. */
  lifts(event: LedgerEvent): string | undefined;
}

export const waitForGroup = (name: string): string => `group ${name} is waiting for nodes`;

const waitForRelease = (job: string): string => `job ${job} is held`;

const GATES: Gate[] = [
  {
    blocks: (_, { owner }) => (isJob(owner) && owner.held ? waitForRelease(owner.id) : undefined),
    lifts: (event) => (event.type === 'job.released' ? waitForRelease(event.data.job) : undefined),
  },
  {
    blocks(cluster, { owner }) {
      if (!isJob(owner) || owner.spec.group === undefined) return undefined;
      return bundlesOf(cluster, owner).some(({ node }) => node) ? undefined : waitForGroup(owner.spec.group);
    },
    lifts: (event) => (event.type === 'group.placed' ? waitForGroup(event.data.group) : undefined),
  },
];

/** Why the work is not eligible. Undefined if it is. */
export function gateOf(cluster: Cluster, pending: Pending): string | undefined {
  for (const { blocks } of GATES) {
    const wait = blocks(cluster, pending);
    if (wait !== undefined) return wait;
  }
  return undefined;
}

export function gatesLiftedBy(event: LedgerEvent): string[] {
  return GATES.flatMap(({ lifts }) => lifts(event) ?? []);
}

const BY_SHARE = new Set<OrderRule>(['project-share', 'owner-share', 'overdue']);

/**
 * Whether room that is reserved for `holder` is kept from `other`. Shares move with every placement, and an owner who
 * took the room whenever they were ahead for a moment would never let it add up. So one who has been behind, and is in
 * `passed`, stays behind. An owner's own older work is bound too: it is being served, or it would have reserved first.
 */
export function reservationBinds(line: Line, holder: Waiting, other: Waiting, passed: Set<Account>): boolean {
  const [mine, theirs] = [holder.pending, other.pending];
  const { account, project } = theirs.owner;
  if (theirs.isRepair) return false;
  if (mine.isRepair && project !== mine.owner.project)
    return urgencyOf(line.cluster, project, theirs.priority) === 0;
  if (mine.isRepair || (account === mine.owner.account && line.policy === 'fair'))
    return theirs.priority <= mine.priority;
  const { rule, order } = line.precedence(holder, other);
  if (order < 0 && BY_SHARE.has(rule) && !line.isInquiry) passed.add(account);
  return order < 0 || (rule !== 'overdue' && BY_SHARE.has(rule) && passed.has(account));
}

/** Why `victim` need not give up its bundles for the repair of `beneficiary`. Undefined if it must, on demand. */
export function protectionOf(
  victim: Group,
  beneficiary: Group,
  nowMs: number,
): 'not-waiting' | 'too-early' | undefined {
  if (beneficiary.state !== 'RESCHEDULING' || beneficiary.position >= victim.position) return 'not-waiting';
  return nowMs < (victim.yieldAtMs ?? Infinity) ? 'too-early' : undefined;
}
