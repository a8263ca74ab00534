import { expect, it } from 'vitest';
import { simulate } from './index.js';

const GIB = 2 ** 30;

const nodes = [2, 4, 4, 8].map((count, at) => ({
  name: `n${at}`,
  labels: {},
  free: { cpuMillis: count * 6000, memoryBytes: count * 32 * GIB },
  freeTasks: Infinity,
  gpus: Array.from({ length: count }, (_, index) => ({
    index,
    model: 'A',
    memoryBytes: GIB,
    freeMillis: 1000,
  })),
  empty: true,
}));

const tasks = Array.from({ length: 40 }, (_, at) => ({
  cpuMillis: 1000 * (1 + (at % 5)),
  memoryBytes: GIB,
  gpu: at % 7 === 6 ? { count: 2, shareMillis: 1000 } : { count: 1, shareMillis: 200 * (1 + (at % 4)) },
}));

it('places each task without looking at those that follow', () => {
  const { placements } = simulate(nodes, tasks);
  expect(placements[0]).toBeDefined();
  expect(placements).toContain(undefined);
  for (let count = 1; count < tasks.length; count++)
    expect(simulate(nodes, tasks.slice(0, count)).placements).toEqual(placements.slice(0, count));
});
