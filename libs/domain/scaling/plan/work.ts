import type { Demand, Strategy } from '#contracts';
import {
  comparePending,
  gateOf,
  groupNameOf,
  isJob,
  pendingOf,
  pendingWithout,
  type Cluster,
  type Job,
  type Pending,
} from '../../cluster/index.js';
import type { Purpose } from '../../fit/index.js';

/** How much of a long queue one plan takes. */
export interface Horizon {
  readonly jobs: number;
  /** Rises with each plan. */
  readonly turn: number;
}

/** The oldest, the newest, and in turn each share of the others: so no backlog hides the work behind it. */
function isWithin({ jobs, turn }: Horizon, index: number, total: number): boolean {
  const third = jobs / 3;
  return (
    total <= jobs ||
    index < third ||
    index >= total - third ||
    (index + turn) % Math.ceil(total / third) === 0
  );
}

export interface Part {
  readonly demand: Demand;
  readonly count: number;
}

/** What one job or group needs nodes for. */
export interface Work {
  readonly kind: 'job' | 'group';
  readonly name: string;
  readonly purpose: Purpose;
  readonly parts: readonly Part[];
  /** Present when the parts are of no use unless all have a node. */
  readonly together?: { readonly strategy: Strategy; readonly survivors: readonly string[] };
}

export function sizeOf({ parts }: Pick<Work, 'parts'>): number {
  return parts.reduce((sum, { count }) => sum + count, 0);
}

function workOf([first, ...others]: readonly [Pending, ...Pending[]]): Work {
  const { owner, request } = first;
  const parts = [first, ...others].flatMap(({ request, count }) =>
    request.demands.map((demand) => ({ demand, count })),
  );
  const together =
    isJob(owner) && !owner.spec.gang
      ? undefined
      : { strategy: request.strategy, survivors: request.survivors };
  return {
    kind: isJob(owner) ? 'job' : 'group',
    name: isJob(owner) ? owner.id : owner.name,
    purpose: request.purpose,
    parts,
    together,
  };
}

/**
 * Everything that lacks a node, in the order of the queue. What runs on a `doomed` node counts already,
 * so that its new node boots during the notice. Tasks inside a group draw on its bundles, and never count.
 */
export function waitingWork(cluster: Cluster, doomed: ReadonlySet<string>, horizon: Horizon): Work[] {
  const displaced = new Set<Job>();
  for (const node of doomed)
    for (const { job } of cluster.nodes.get(node)?.attempts ?? []) displaced.add(job);
  // A gang is always taken, or its early nodes would look idle.
  const jobs = [...cluster.jobs.values()].filter(
    (job, at) => job.spec.gang ?? isWithin(horizon, at, cluster.jobs.size),
  );
  return [...jobs, ...cluster.groups.values()]
    .map((owner) =>
      (isJob(owner) ? displaced.has(owner) : doomed.size > 0)
        ? pendingWithout(owner, doomed)
        : pendingOf(owner),
    )
    .map((all) =>
      all.filter((pending) => groupNameOf(pending) === undefined && gateOf(cluster, pending) === undefined),
    )
    .filter((all): all is [Pending, ...Pending[]] => all.length > 0)
    .sort(([a], [b]) => comparePending(a, b))
    .map(workOf);
}

/** Tasks and bundles that have no node, in the whole queue. */
export function countWaiting({ jobs, groups }: Cluster): number {
  let count = 0;
  for (const job of jobs.values()) if (job.spec.group === undefined) count += job.tasks.waitingCount;
  for (const { bundles } of groups.values()) count += bundles.filter(({ node }) => !node).length;
  return count;
}
