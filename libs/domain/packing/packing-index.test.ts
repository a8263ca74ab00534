import { describe, expect, it } from 'vitest';
import { type FreeCapacity, PackingIndex, type Shape } from './index.js';

const GiB = 2 ** 30;

function free(cores: number, freeMillis: number[] = [], model = 'A'): FreeCapacity {
  const gpus = freeMillis.map((millis, index) => ({
    index,
    model,
    memoryBytes: 16 * GiB,
    freeMillis: millis,
  }));
  return { cpuMillis: cores * 1000, memoryBytes: cores * 4 * GiB, gpus };
}

function shape(cores: number, gpus = 0, models?: string[]): Shape {
  const gpu = gpus ? { count: Math.ceil(gpus), shareMillis: Math.min(gpus, 1) * 1000, models } : undefined;
  return { cpuMillis: cores * 1000, memoryBytes: cores * GiB, gpu };
}

function indexOf(nodes: Record<string, FreeCapacity>, ...submitted: Shape[]) {
  const index = new PackingIndex();
  for (const [node, capacity] of Object.entries(nodes)) index.set(node, capacity);
  for (const each of submitted) index.learn(each);
  return index;
}

const order = (index: PackingIndex, asked: Shape) => [...index.ranked(asked)].map(({ node }) => node);

describe('without GPUs', () => {
  it('takes the tightest fit first', () => {
    const index = indexOf({ large: free(64), tiny: free(1), small: free(4), medium: free(16) });
    expect(order(index, shape(2))).toEqual(['small', 'medium', 'large']);
  });

  it('fills a busy node before it wakes an idle one', () => {
    const index = indexOf({ idle: { ...free(4), idle: true }, busy: free(16) });
    expect(order(index, shape(2))).toEqual(['busy', 'idle']);
  });
});

describe('with GPUs', () => {
  it('keeps other work off GPU nodes while there is a choice', () => {
    const index = indexOf({ gpu: free(2, [1000]), plain: { ...free(64), idle: true } });
    expect(order(index, shape(2))).toEqual(['plain', 'gpu']);
  });

  it('leaves a free GPU the cores that its tasks need', () => {
    const index = indexOf({ tight: free(8, [1000]), ample: free(32, [1000]) }, shape(8, 1));
    expect(order(index, shape(4))).toEqual(['ample', 'tight']);
  });

  it('puts a fraction on a GPU that is already shared', () => {
    const index = indexOf({ a: free(32, [1000, 500, 1000]) }, shape(1, 1), shape(1, 0.5));
    expect([...index.ranked(shape(1, 0.5))]).toEqual([{ node: 'a', gpus: [1] }]);
  });

  it('keeps a node whole for tasks that need all its GPUs', () => {
    const nodes = { whole: free(16, [1000, 1000]), broken: free(32, [0, 1000]) };
    expect(order(indexOf(nodes, shape(1, 2), shape(1, 1)), shape(1, 1))).toEqual(['broken', 'whole']);
  });

  it('spares a model that other tasks cannot do without', () => {
    const nodes = { rare: free(8, [1000], 'B'), common: free(16, [1000, 1000, 1000]) };
    const index = indexOf(nodes, shape(1, 1, ['A']), shape(1, 1, ['A']), shape(1, 1, ['B']));
    expect(order(index, shape(1, 1))).toEqual(['common', 'rare']);
  });

  it('takes GPUs of several models for one task', () => {
    const gpus = free(8, [1000, 0, 1000]).gpus.map((gpu) => ({ ...gpu, model: `M${gpu.index}` }));
    expect([...indexOf({ a: { ...free(8), gpus } }).ranked(shape(1, 2))]).toEqual([
      { node: 'a', gpus: [0, 2] },
    ]);
  });
});

describe('the workload', () => {
  const nodes = { a: free(8, [1000], 'A'), b: free(8, [1000], 'B') };

  it('outgrows one huge array', () => {
    const index = indexOf(nodes);
    index.learn(shape(1, 1, ['A']), 1_000_000);
    expect(order(index, shape(1, 1))).toEqual(['b', 'a']);
    for (let job = 0; job < 1500; job++) index.learn(shape(1, 1, ['B']));
    expect(order(index, shape(1, 1))).toEqual(['a', 'b']);
  });

  it('remembers a common shape among endless others', () => {
    const index = indexOf(nodes);
    for (let job = 0; job < 20_000; job++) {
      index.learn(job % 10 === 0 ? shape(1, 1, ['A']) : { ...shape(1, 1), memoryBytes: job });
    }
    expect(order(index, shape(1, 1))).toEqual(['b', 'a']);
  });
});

it('refuses to go on with a ranking that a change has made stale', () => {
  const index = indexOf({ a: free(4), b: free(4) });
  const ranking = index.ranked(shape(1));
  ranking.next();
  index.delete('b');
  expect(() => ranking.next()).toThrow('rank again');
});
