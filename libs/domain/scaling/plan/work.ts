import type { Demand, Strategy } from '#contracts';
import { demandOfTask, waitingTasks, type Cluster, type Group, type Job } from '../../cluster/index.js';
import type { Purpose } from '../../placement/index.js';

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
  readonly priority: number;
  readonly position: number;
  readonly purpose: Purpose;
  readonly parts: readonly Part[];
  /** Present when the parts are of no use unless all have a node. */
  readonly together?: { readonly strategy: Strategy; readonly survivors: readonly string[] };
}

export function sizeOf({ parts }: Pick<Work, 'parts'>): number {
  return parts.reduce((sum, { count }) => sum + count, 0);
}

function partsOfJob(job: Job, moving: readonly number[]): Part[] {
  const waiting = waitingTasks(job);
  if (job.spec.gang) return [{ demand: demandOfTask(job, 0), count: waiting + moving.length }];
  const fresh = { demand: job.spec.demand, count: waiting - job.requeued.size };
  if (job.requeued.size + moving.length === 0) return [fresh];
  const again = [...job.requeued, ...moving].map((task) => ({ demand: demandOfTask(job, task), count: 1 }));
  return fresh.count > 0 ? [fresh, ...again] : again;
}

function workOfJob(job: Job, moving: readonly number[], doomed: ReadonlySet<string>): Work {
  const { gang: strategy, priority } = job.spec;
  const together = strategy && {
    strategy,
    survivors: [...job.attempts].map(({ node }) => node.name).filter((node) => !doomed.has(node)),
  };
  const parts = partsOfJob(job, moving);
  return { kind: 'job', name: job.id, priority, position: job.position, purpose: 'task', parts, together };
}

function workOfGroup(group: Group, doomed: ReadonlySet<string>): Work {
  const { name, priority, position, strategy } = group;
  const parts: Part[] = [];
  const survivors: string[] = [];
  for (const { node, demand } of group.bundles) {
    if (node && !doomed.has(node.name)) survivors.push(node.name);
    else parts.push({ demand, count: 1 });
  }
  return {
    kind: 'group',
    name,
    priority,
    position,
    purpose: 'bundle',
    parts,
    together: { strategy, survivors },
  };
}

/**
 * Everything that lacks a node, in the order of the queue. What runs on a `doomed` node counts already,
 * so that its new node boots during the notice. Tasks inside a group draw on its bundles, and never count.
 */
export function waitingWork(cluster: Cluster, doomed: ReadonlySet<string>, horizon: Horizon): Work[] {
  const moving = new Map<Job, number[]>();
  for (const node of doomed) {
    for (const { job, placed } of cluster.nodes.get(node)?.attempts ?? []) {
      const tasks = moving.get(job) ?? [];
      if (job.cancelPosition === undefined) moving.set(job, tasks);
      tasks.push(placed.task);
    }
  }
  const works: Work[] = [];
  let index = 0;
  for (const job of cluster.jobs.values()) {
    // A gang is always taken, or its early nodes would look idle.
    if (!isWithin(horizon, index++, cluster.jobs.size) && !job.spec.gang) continue;
    if (job.spec.group !== undefined || (waitingTasks(job) === 0 && !moving.has(job))) continue;
    works.push(workOfJob(job, moving.get(job) ?? [], doomed));
  }
  for (const group of cluster.groups.values()) {
    if (group.state === 'CREATED' && doomed.size === 0) continue;
    const work = workOfGroup(group, doomed);
    if (work.parts.length > 0) works.push(work);
  }
  return works.sort((a, b) => b.priority - a.priority || a.position - b.position);
}

/** Tasks and bundles that have no node, in the whole queue. */
export function countWaiting({ jobs, groups }: Cluster): number {
  let count = 0;
  for (const job of jobs.values()) if (job.spec.group === undefined) count += waitingTasks(job);
  for (const { bundles } of groups.values()) count += bundles.filter(({ node }) => !node).length;
  return count;
}
