// The part of the queue that one scale-up plan looks at.
import {
  type Account,
  type Cluster,
  comparePending,
  gateOf,
  type Group,
  groupNameOf,
  type Job,
  type Pending,
  pendingOf,
  pendingWithout,
} from '../../cluster/index.js';
import { sizeOf } from './pending-classes.js';

/** How much of a long queue one plan takes. */
export interface QueueWindow {
  readonly jobs: number;
  /** Rises with each plan. */
  readonly turn: number;
}

export const WHOLE_QUEUE: QueueWindow = { jobs: Infinity, turn: 0 };

function append<Item>(lists: Map<Account, Item[]>, account: Account, item: Item): void {
  const list = lists.get(account);
  if (list) list.push(item);
  else lists.set(account, [item]);
}

/** These are what a limit lets in, so they must be the same in every plan, or each would buy for other jobs. */
function firstOfEachOwner({ jobs }: Cluster, total: number): Job[] {
  const byOwner = new Map<Account, Job[]>();
  for (const job of jobs.values())
    if (job.tasks.waitingCount > job.tasks.blockedCount && !job.held) append(byOwner, job.account, job);
  const each = Math.ceil(total / byOwner.size);
  return [...byOwner.values()].flatMap((own) =>
    own.sort((a, b) => b.spec.priority - a.spec.priority || a.position - b.position).slice(0, each),
  );
}

/** Each owner's first, the newest, and in turn each share of the others: so no backlog hides the work behind it. */
function jobsWithin(cluster: Cluster, { jobs, turn }: QueueWindow): Iterable<Job> {
  const total = cluster.jobs.size;
  if (total <= jobs) return cluster.jobs.values();
  const third = jobs / 3;
  const turns = Math.ceil(total / third);
  // A gang is always taken, or its early nodes would look idle.
  const others = [...cluster.jobs.values()].filter(
    ({ spec }, index) => index >= total - third || (index + turn) % turns === 0 || spec.gang,
  );
  return new Set(firstOfEachOwner(cluster, third).concat(others));
}

function needsNode(cluster: Cluster, pending: Pending): boolean {
  return groupNameOf(pending) === undefined && gateOf(cluster, pending) === undefined;
}

/**
 * Each owner's eligible work that lacks a node, in its order. What runs on a `preempted` node counts already, so that
 * its new node boots during the notice.
 */
export function queuesWithin(
  cluster: Cluster,
  preempted: Set<string>,
  window: QueueWindow,
): Map<Account, Pending[]> {
  const displaced = new Set<Job>();
  for (const node of preempted)
    for (const { job } of cluster.nodes.get(node)?.attempts ?? []) displaced.add(job);
  const queues = new Map<Account, Pending[]>();
  const add = (owner: Job | Group, losesNodes: boolean): void => {
    for (const pending of losesNodes ? pendingWithout(cluster, owner, preempted) : pendingOf(cluster, owner))
      if (needsNode(cluster, pending)) append(queues, owner.account, pending);
  };
  for (const job of displaced) add(job, true);
  for (const job of jobsWithin(cluster, window)) if (!displaced.has(job)) add(job, false);
  for (const group of cluster.groups.values()) add(group, preempted.size > 0);
  for (const queue of queues.values()) queue.sort(comparePending);
  return queues;
}

/** In tasks and bundles. */
export function countWaiting(cluster: Cluster): number {
  return sizeOf([...queuesWithin(cluster, new Set(), WHOLE_QUEUE).values()].flat());
}
