// The autoscaler's scale-up plan: its cost against the optimum, and its speed. npm run bench:scaling
import { planScaleUp } from '#domain/scaling';
import { TestFleet } from '#domain/testing/fleet';
import { percentile } from '../cluster/figures.js';
import { seededRandom } from '../packing/random.js';
import { optimum, type Size } from './optimum.js';

const CASES = 500;
const SMALL_TASKS = 12;
const TASKS = 100_000;
const RUNS = 5;

type Random = (bound: number) => number;

/** Prices follow size, give or take a quarter, so that no type is best for everything. */
function randomType(random: Random, largestCpu: number): Size & { price: number } {
  const cpu = 2 ** (1 + random(Math.log2(largestCpu)));
  const size = { cpu, memory: cpu * 2 ** (1 + random(3)), gpu: random(4) === 0 ? 2 ** random(3) : 0 };
  return {
    ...size,
    price: ((size.cpu * 3 + size.memory * 0.4 + size.gpu * 60) * (75 + random(51))) / 10_000,
  };
}

function randomTask(random: Random): Size {
  return { cpu: 1 + random(8), memory: 1 + random(24), gpu: random(6) === 0 ? 1 : 0 };
}

const fieldsOf = ({ cpu, memory, gpu }: Size): object => ({ cpu, memory: Math.round(memory * 2 ** 30), gpu });

function poolOf(types: (Size & { price: number })[]): TestFleet {
  const pool = new TestFleet();
  for (const [at, type] of types.entries())
    pool.type(`t${at}`, fieldsOf(type), { price: type.price, max: 10_000 });
  return pool;
}

function planned(pool: TestFleet): { nodes: number; price: number } {
  const plan = planScaleUp(pool);
  plan.neededNodes();
  const launches = plan.dueLaunches(pool.fleet, Infinity);
  return { nodes: launches.length, price: launches.reduce((sum, { type }) => sum + type.pricePerHour, 0) };
}

function costs(): object {
  const excesses: number[] = [];
  for (let seed = 1; excesses.length < CASES; seed++) {
    const random = seededRandom(seed);
    const types = Array.from({ length: 3 + random(4) }, () => randomType(random, 32));
    const shapes = Array.from({ length: 1 + random(SMALL_TASKS) }, () => randomTask(random));
    const tasks = Array.from(
      { length: 4 + random(SMALL_TASKS - 3) },
      () => shapes[random(shapes.length)] ?? [],
    ).flat();
    const best = optimum(tasks, types);
    if (best === Infinity) continue;
    const pool = poolOf(types);
    for (const task of tasks) pool.submit(fieldsOf(task));
    excesses.push(100 * (planned(pool).price / best - 1));
  }
  const share = (holds: (excess: number) => boolean): number => excesses.filter(holds).length;
  return {
    cases: CASES,
    optimal: share((excess) => Math.abs(excess) < 1e-6),
    'within 5%': share((excess) => excess > -1e-6 && excess <= 5),
    'mean excess %': Number((excesses.reduce((sum, excess) => sum + excess) / CASES).toFixed(2)),
    'worst excess %': Number(Math.max(...excesses).toFixed(1)),
  };
}

function speed(jobs: number, shapes: number): object {
  const random = seededRandom(1);
  const pool = poolOf(Array.from({ length: 20 }, () => randomType(random, 128)));
  const sizes = Array.from({ length: shapes }, (_, at) => {
    const task = randomTask(random);
    return { ...task, memory: task.memory - at / 2 ** 20 };
  });
  for (let job = 0; job < jobs; job++)
    pool.submit({ ...fieldsOf(sizes[job % shapes] ?? randomTask(random)), array: TASKS / jobs });
  // The autoscaler keeps no events, and they would slow the collector.
  pool.events.length = 0;
  pool.unread.length = 0;
  const runs = Array.from({ length: RUNS }, () => {
    const [startMs, cpu] = [performance.now(), process.cpuUsage()];
    const { nodes, price } = planned(pool);
    return { nodes, price, ms: performance.now() - startMs, cpuMs: process.cpuUsage(cpu).user / 1000 };
  });
  const median = (figure: 'ms' | 'cpuMs'): number =>
    Math.round(
      percentile(
        runs.map((run) => run[figure]),
        0.5,
      ),
    );
  const { nodes, price = 0, ms = 0 } = runs[0] ?? {};
  return {
    jobs,
    shapes,
    nodes,
    price: Math.round(price),
    'first ms': Math.round(ms),
    'median ms': median('ms'),
    'median CPU ms': median('cpuMs'),
  };
}

console.log(`${TASKS} waiting tasks on 20 node types`);
console.table([speed(100, 100), speed(TASKS, 100), speed(TASKS, 2000), speed(TASKS, TASKS)]);
console.log(`Price of the plan over the optimum, on up to ${SMALL_TASKS} tasks and 6 types`);
console.table([costs()]);
