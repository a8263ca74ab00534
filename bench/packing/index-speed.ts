// How fast the packing index places tasks on 10,000 nodes: npm run bench:packing-speed
import { type FreeCapacity, PackingIndex, type Shape } from '#domain/packing';
import { seededRandom } from './random.js';

const NODES = 10_000;
const MAX_TASKS = 50_000;
const MAX_SECONDS = 3;
/** Past this many running tasks the oldest ends as each new one starts. */
const RUNNING = 20_000;
const GiB = 2 ** 30;

interface Case {
  readonly gpus: boolean;
  readonly nodes: 'equal' | 'all different';
  readonly shapes: number;
}

function randomShape(random: (bound: number) => number, gpus: boolean): Shape {
  const shareMillis = gpus ? [0, 250, 500, 800, 1000, 1000, 1000, 1000][random(8)] : 0;
  const count = shareMillis === 1000 && random(8) === 0 ? 2 ** random(4) : 1;
  return {
    cpuMillis: 500 * (1 + random(24)),
    memoryBytes: 2 ** 20 * (1024 + random(48 * 1024)),
    gpu: shareMillis ? { count, shareMillis } : undefined,
  };
}

function emptyNode({ gpus, nodes }: Case, node: number): FreeCapacity {
  const gpu = { model: 'G', memoryBytes: 80 * GiB, freeMillis: 1000 };
  return {
    cpuMillis: 96_000,
    memoryBytes: 384 * GiB - (nodes === 'equal' ? 0 : 4096 * node),
    gpus: Array.from({ length: gpus ? 8 : 0 }, (_, index) => ({ ...gpu, index })),
  };
}

/** With `sign` 1 a task of this shape starts on these GPUs, and with -1 it ends. */
function freeAfter(free: FreeCapacity, shape: Shape, gpus: readonly number[], sign: 1 | -1): FreeCapacity {
  const shareMillis = sign * (shape.gpu?.shareMillis ?? 0);
  return {
    cpuMillis: free.cpuMillis - sign * shape.cpuMillis,
    memoryBytes: free.memoryBytes - sign * shape.memoryBytes,
    gpus: free.gpus.map((gpu) =>
      gpus.includes(gpu.index) ? { ...gpu, freeMillis: gpu.freeMillis - shareMillis } : gpu,
    ),
  };
}

function placementsPerCpuSecond(scenario: Case): number {
  const random = seededRandom(1);
  const menu = Array.from({ length: scenario.shapes }, () => randomShape(random, scenario.gpus));
  const tasks = Array.from({ length: MAX_TASKS }).flatMap(() => menu[random(menu.length)] ?? []);
  const index = new PackingIndex();
  const nodes = new Map(Array.from({ length: NODES }, (_, node) => [`n${node}`, emptyNode(scenario, node)]));
  for (const [node, free] of nodes) index.set(node, free);
  const update = (node: string, shape: Shape, gpus: readonly number[], sign: 1 | -1): void => {
    const free = nodes.get(node);
    if (!free) throw new Error(`the index made up ${node}`);
    const left = freeAfter(free, shape, gpus, sign);
    nodes.set(node, left);
    index.set(node, left);
  };

  const placed: { node: string; shape: Shape; gpus: readonly number[] }[] = [];
  const start = process.cpuUsage();
  const seconds = (): number => process.cpuUsage(start).user / 1e6;
  for (const shape of tasks) {
    index.learn(shape);
    const [best] = index.ranked(shape);
    if (!best) throw new Error('a task did not fit a cluster with capacity to spare');
    update(best.node, shape, best.gpus, 1);
    placed.push({ ...best, shape });
    const ended = placed[placed.length - 1 - RUNNING];
    if (ended) update(ended.node, ended.shape, ended.gpus, -1);
    if (placed.length % 100 === 0 && seconds() > MAX_SECONDS) break;
  }
  return Math.round(placed.length / seconds());
}

const cases = [false, true].flatMap((gpus) =>
  (['equal', 'all different'] as const).flatMap((nodes) =>
    [1, 100, MAX_TASKS].map((shapes): Case => ({ gpus, nodes, shapes })),
  ),
);
console.table(cases.map((scenario) => ({ ...scenario, 'placements/s': placementsPerCpuSecond(scenario) })));
