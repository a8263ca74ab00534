import type { Demand } from '#contracts';
import { matchesGpu } from '#domain/devices';
import { demandKey, failedFilter, gpuMillisOf, type NodeInfo } from '#domain/fit';
import { simulate } from '#domain/scheduling/simulate';
import type { Task } from './inputs.js';

export type Reason = 'no-room' | 'too-large' | 'no-such-gpu';

export interface Use {
  capacity: number;
  allocated: number;
}

export interface Report {
  readonly placements: { task: string; node: string; gpus: readonly number[] }[];
  readonly unplaced: (Task & { reason: Reason })[];
  readonly nodes: { total: number; used: number };
  readonly resources: Record<'gpuMillis' | 'cpuMillis' | 'memoryBytes', Use & { requested: number }>;
  /** In thousandths of a GPU. */
  readonly models: (Use & { model: string })[];
}

export function reportOf(nodes: readonly NodeInfo[], tasks: readonly Task[]): Report {
  const demands = tasks.map(({ demand }) => demand);
  const outcome = simulate(nodes, demands);
  const models = modelUse(nodes, outcome.nodes);
  const reasonFor = reasons(nodes, models);
  const placed = demands.filter((_, at) => outcome.placements[at]);
  const use = (capacity: number, asked: (demand: Demand) => number): Use & { requested: number } => ({
    capacity,
    requested: sum(demands, asked),
    allocated: sum(placed, asked),
  });
  const hostUse = (field: 'cpuMillis' | 'memoryBytes'): Use & { requested: number } =>
    use(
      sum(nodes, ({ free }) => free[field]),
      (demand) => demand[field],
    );
  const placements = tasks.flatMap(({ name }, at) => {
    const placement = outcome.placements[at];
    return placement ? { task: name, ...placement } : [];
  });
  return {
    placements,
    unplaced: tasks
      .filter((_, at) => !outcome.placements[at])
      .map((task) => ({ ...task, reason: reasonFor(task.demand) })),
    nodes: { total: nodes.length, used: new Set(placements.map(({ node }) => node)).size },
    resources: {
      gpuMillis: use(
        sum(models, ({ capacity }) => capacity),
        gpuMillisOf,
      ),
      cpuMillis: hostUse('cpuMillis'),
      memoryBytes: hostUse('memoryBytes'),
    },
    models,
  };
}

function modelUse(before: readonly NodeInfo[], after: ReadonlyMap<string, NodeInfo>): Report['models'] {
  const models = new Map<string, Use & { model: string }>();
  for (const { name, gpus } of before) {
    gpus.forEach(({ model, freeMillis }, at) => {
      const use = models.get(model) ?? { model, capacity: 0, allocated: 0 };
      use.capacity += freeMillis;
      use.allocated += freeMillis - (after.get(name)?.gpus[at]?.freeMillis ?? 0);
      models.set(model, use);
    });
  }
  return [...models.values()].sort((a, b) => b.capacity - a.capacity);
}

/** Tells the tasks that more of the same nodes would help from those that they would not. */
function reasons(nodes: readonly NodeInfo[], models: Report['models']): (demand: Demand) => Reason {
  const reasonFor = (demand: Demand): Reason => {
    const { gpu } = demand;
    if (gpu && !models.some(({ model }) => matchesGpu({ model, memoryBytes: 0 }, gpu))) return 'no-such-gpu';
    return nodes.every((node) => failedFilter(node, demand, 'task')) ? 'too-large' : 'no-room';
  };
  const known = new Map<string, Reason>();
  return (demand) => {
    const key = demandKey(demand);
    const reason = known.get(key) ?? reasonFor(demand);
    known.set(key, reason);
    return reason;
  };
}

function sum<Item>(items: readonly Item[], amountOf: (item: Item) => number): number {
  return items.reduce((total, item) => total + amountOf(item), 0);
}
