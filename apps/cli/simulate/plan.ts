import { matchesGpu } from '#domain/devices';
import { PackingIndex, type Room, type Shape, shapeKey, simulate } from '#domain/packing';
import type { Task } from './inputs.js';

export type Reason = 'no-room' | 'too-large' | 'no-such-gpu';

export interface Use {
  capacity: number;
  allocated: number;
}

export interface Plan {
  readonly placements: { task: string; node: string; gpus: number[] }[];
  readonly unplaced: (Task & { reason: Reason })[];
  readonly nodes: { total: number; used: number };
  readonly resources: Record<'gpuMillis' | 'cpuMillis' | 'memoryBytes', Use & { requested: number }>;
  /** In thousandths of a GPU. */
  readonly models: (Use & { model: string })[];
}

export function planOf(nodes: ReadonlyMap<string, Room>, tasks: readonly Task[]): Plan {
  const shapes = tasks.map(({ shape }) => shape);
  const outcome = simulate(nodes, shapes);
  const models = modelUse(nodes, outcome.rooms);
  const reasonFor = reasons(nodes, models);
  const placed = shapes.filter((_, at) => outcome.placements[at]);
  const use = (capacity: number, asked: (shape: Shape) => number): Use & { requested: number } => ({
    capacity,
    requested: sum(shapes, asked),
    allocated: sum(placed, asked),
  });
  const hostUse = (field: 'cpuMillis' | 'memoryBytes'): Use & { requested: number } =>
    use(
      sum([...nodes.values()], (room) => room[field]),
      (shape) => shape[field],
    );
  const placements = tasks.flatMap(({ name }, at) => {
    const candidate = outcome.placements[at];
    return candidate ? { task: name, ...candidate } : [];
  });
  return {
    placements,
    unplaced: tasks
      .filter((_, at) => !outcome.placements[at])
      .map((task) => ({ ...task, reason: reasonFor(task.shape) })),
    nodes: { total: nodes.size, used: new Set(placements.map(({ node }) => node)).size },
    resources: {
      gpuMillis: use(
        sum(models, ({ capacity }) => capacity),
        ({ gpu }) => (gpu ? gpu.count * gpu.shareMillis : 0),
      ),
      cpuMillis: hostUse('cpuMillis'),
      memoryBytes: hostUse('memoryBytes'),
    },
    models,
  };
}

function modelUse(before: ReadonlyMap<string, Room>, after: ReadonlyMap<string, Room>): Plan['models'] {
  const models = new Map<string, Use & { model: string }>();
  for (const [node, { gpus }] of before) {
    gpus.forEach(({ model, freeMillis }, at) => {
      const use = models.get(model) ?? { model, capacity: 0, allocated: 0 };
      use.capacity += freeMillis;
      use.allocated += freeMillis - (after.get(node)?.gpus[at]?.freeMillis ?? 0);
      models.set(model, use);
    });
  }
  return [...models.values()].sort((a, b) => b.capacity - a.capacity);
}

/** Tells the tasks that more of the same nodes would help from those that they would not. */
function reasons(nodes: ReadonlyMap<string, Room>, models: Plan['models']): (shape: Shape) => Reason {
  const empty = new PackingIndex();
  for (const [node, room] of nodes) empty.set(node, room);
  const reasonFor = ({ gpu, ...host }: Shape): Reason => {
    if (gpu && !models.some(({ model }) => matchesGpu({ model, memoryBytes: 0 }, gpu))) return 'no-such-gpu';
    return empty.ranked({ ...host, gpu }).next().done ? 'too-large' : 'no-room';
  };
  const known = new Map<string, Reason>();
  return (shape) => {
    const key = shapeKey(shape);
    const reason = known.get(key) ?? reasonFor(shape);
    known.set(key, reason);
    return reason;
  };
}

function sum<Item>(items: readonly Item[], amountOf: (item: Item) => number): number {
  return items.reduce((total, item) => total + amountOf(item), 0);
}
