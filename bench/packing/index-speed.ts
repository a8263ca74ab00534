// How fast the packing index places tasks on 10,000 nodes: npm run bench:packing-speed
import { PackingIndex, type Room, roomAfter, type Shape } from '#domain/packing';
import { seededRandom } from './random.js';

const NODES = 10_000;
const MAX_TASKS = 50_000;
const MAX_SECONDS = 3;
/** Past this many running tasks the oldest ends as each new one starts. */
const RUNNING = 20_000;
const GiB = 2 ** 30;

interface Case {
  readonly gpus: boolean;
  readonly rooms: 'equal' | 'all different';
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

function emptyRoom({ gpus, rooms }: Case, node: number): Room {
  const gpu = { model: 'G', memoryBytes: 80 * GiB, freeMillis: 1000 };
  return {
    cpuMillis: 96_000,
    memoryBytes: 384 * GiB - (rooms === 'equal' ? 0 : 4096 * node),
    gpus: Array.from({ length: gpus ? 8 : 0 }, (_, index) => ({ ...gpu, index })),
  };
}

function negated({ cpuMillis, memoryBytes, gpu }: Shape): Shape {
  return {
    cpuMillis: -cpuMillis,
    memoryBytes: -memoryBytes,
    gpu: gpu && { ...gpu, shareMillis: -gpu.shareMillis },
  };
}

function placementsPerCpuSecond(scenario: Case): number {
  const random = seededRandom(1);
  const menu = Array.from({ length: scenario.shapes }, () => randomShape(random, scenario.gpus));
  const tasks = Array.from({ length: MAX_TASKS }).flatMap(() => menu[random(menu.length)] ?? []);
  const index = new PackingIndex();
  const rooms = new Map(Array.from({ length: NODES }, (_, node) => [`n${node}`, emptyRoom(scenario, node)]));
  for (const [node, room] of rooms) index.set(node, room);
  const take = (node: string, shape: Shape, gpus: number[]): void => {
    const room = rooms.get(node);
    if (!room) throw new Error(`the index made up ${node}`);
    const left = roomAfter(room, shape, gpus);
    rooms.set(node, left);
    index.set(node, left);
  };

  const placed: { node: string; shape: Shape; gpus: number[] }[] = [];
  const start = process.cpuUsage();
  const seconds = (): number => process.cpuUsage(start).user / 1e6;
  for (const shape of tasks) {
    index.learn(shape);
    const [best] = index.ranked(shape);
    if (!best) throw new Error('a task did not fit a cluster with room to spare');
    take(best.node, shape, best.gpus);
    placed.push({ ...best, shape });
    const ended = placed[placed.length - 1 - RUNNING];
    if (ended) take(ended.node, negated(ended.shape), ended.gpus);
    if (placed.length % 100 === 0 && seconds() > MAX_SECONDS) break;
  }
  return Math.round(placed.length / seconds());
}

const cases = [false, true].flatMap((gpus) =>
  (['equal', 'all different'] as const).flatMap((rooms) =>
    [1, 100, MAX_TASKS].map((shapes): Case => ({ gpus, rooms, shapes })),
  ),
);
console.table(cases.map((scenario) => ({ ...scenario, 'placements/s': placementsPerCpuSecond(scenario) })));
