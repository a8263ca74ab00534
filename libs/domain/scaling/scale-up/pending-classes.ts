// The pending work that a scale-up plan is for, and that work by what it asks of a node.
import type { Demand } from '#contracts';
import {
  comparePending,
  gateOf,
  groupNameOf,
  isJob,
  pendingOf,
  pendingWithout,
  type Cluster,
  type Group,
  type Job,
  type Pending,
} from '../../cluster/index.js';
import { demandKey, gpuMillisOf, type Purpose } from '../../fit/index.js';

/** How much of a long queue one plan takes. */
export interface QueueWindow {
  readonly jobs: number;
  /** Rises with each plan. */
  readonly turn: number;
}

export const WHOLE_QUEUE: QueueWindow = { jobs: Infinity, turn: 0 };

/** The oldest, the newest, and in turn each share of the others: so no backlog hides the work behind it. */
function isWithin({ jobs, turn }: QueueWindow, index: number, total: number): boolean {
  const third = jobs / 3;
  if (total <= jobs || index < third || index >= total - third) return true;
  return (index + turn) % Math.ceil(total / third) === 0;
}

/**
 * The eligible work that lacks a node, in the policy's order. What runs on a `preempted` node counts already,
 * so that its new node boots during the notice.
 */
export function pendingInOrder(cluster: Cluster, preempted: Set<string>, window: QueueWindow): Pending[] {
  const displaced = new Set<Job>();
  for (const node of preempted)
    for (const { job } of cluster.nodes.get(node)?.attempts ?? []) displaced.add(job);
  const eligible: Pending[] = [];
  const add = (owner: Job | Group, losesNodes: boolean): void => {
    for (const pending of losesNodes ? pendingWithout(cluster, owner, preempted) : pendingOf(cluster, owner))
      if (groupNameOf(pending) === undefined && gateOf(cluster, pending) === undefined)
        eligible.push(pending);
  };
  let index = 0;
  for (const job of cluster.jobs.values()) {
    // A gang is always taken, or its early nodes would look idle.
    if (isWithin(window, index, cluster.jobs.size) || job.spec.gang) add(job, displaced.has(job));
    index++;
  }
  for (const group of cluster.groups.values()) add(group, preempted.size > 0);
  return eligible.sort(comparePending);
}

/** In tasks and bundles. */
export function sizeOf(all: readonly Pending[]): number {
  return all.reduce((sum, { request, count }) => sum + request.demands.length * count, 0);
}

export function countWaiting(cluster: Cluster): number {
  return sizeOf(pendingInOrder(cluster, new Set(), WHOLE_QUEUE));
}

export function kindAndName(owner: Job | Group): { kind: 'job' | 'group'; name: string } {
  return isJob(owner) ? { kind: 'job', name: owner.id } : { kind: 'group', name: owner.name };
}

/** A gang or group: nodes for a part of it would only stand idle. */
export function isAllOrNothing({ request }: Pending): boolean {
  return request.purpose === 'bundle' || request.demands.length + request.survivors.length > 1;
}

/** A demand class across the queue: tasks or bundles that ask for the same, whoever they belong to. */
export interface PendingClass {
  readonly demand: Demand;
  readonly purpose: Purpose;
  /** Each entry stands for its `count` of members. A gang or group has an entry for each member. */
  readonly entries: Pending[];
  /** The node of each member that has one, in the order of the entries. */
  readonly nodes: string[];
  unplaced: number;
}

export function classesOf(all: readonly Pending[]): PendingClass[] {
  const classes = { bundle: new Map<string, PendingClass>(), task: new Map<string, PendingClass>() };
  for (const pending of all) {
    const { purpose, demands } = pending.request;
    for (const demand of demands) {
      const key = demandKey(demand);
      const known = classes[purpose].get(key);
      if (known) {
        known.entries.push(pending);
        known.unplaced += pending.count;
      } else {
        classes[purpose].set(key, {
          demand,
          purpose,
          entries: [pending],
          nodes: [],
          unplaced: pending.count,
        });
      }
    }
  }
  return [...classes.bundle.values(), ...classes.task.values()];
}

export function assign({ nodes }: PendingClass, node: string, members: number): void {
  for (let left = members; left > 0; left--) nodes.push(node);
}

/** Whether only some kinds of node suit it. */
export function isConstrained({ selector, claims, custom, gpu }: Demand): boolean {
  return Boolean(selector ?? claims ?? custom ?? gpu);
}

/** Those that few nodes suit go first, so that others do not fill those nodes. */
export function hardestFirst({ demand: a }: PendingClass, { demand: b }: PendingClass): number {
  return (
    Number(isConstrained(b)) - Number(isConstrained(a)) ||
    gpuMillisOf(b) - gpuMillisOf(a) ||
    b.cpuMillis - a.cpuMillis ||
    b.memoryBytes - a.memoryBytes
  );
}
