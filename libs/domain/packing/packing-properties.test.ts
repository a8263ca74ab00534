import fc from 'fast-check';
import { expect, it } from 'vitest';
import type { GpuInfo } from '../fit/index.js';
import { type FreeCapacity, PackingIndex, type Shape } from './index.js';

const GiB = 2 ** 30;
const model = fc.constantFrom('A', 'B');
const gpu = fc.record({
  model,
  memoryBytes: fc.constantFrom(16 * GiB, 40 * GiB),
  freeMillis: fc.constantFrom(0, 250, 600, 1000, 1000),
});
const capacities: fc.Arbitrary<FreeCapacity> = fc.record({
  cpuMillis: fc.nat(8).map((cores) => cores * 1000),
  memoryBytes: fc.nat(4),
  gpus: fc
    .array(gpu, { maxLength: 4 })
    .map((gpus) => gpus.map((each, at) => ({ ...each, index: 7 - 2 * at }))),
});
const request = fc
  .tuple(
    fc.constantFrom([1, 250], [1, 500], [1, 1000], [2, 1000], [3, 1000]),
    fc.option(fc.array(model, { minLength: 1, maxLength: 2 }), { nil: undefined, freq: 2 }),
    fc.constantFrom(undefined, 20 * GiB),
  )
  .map(([[count, shareMillis], models, memoryBytes]) => ({ count, shareMillis, models, memoryBytes }));
const shapes: fc.Arbitrary<Shape> = fc.record({
  cpuMillis: fc.constantFrom(0, 1000, 3000),
  memoryBytes: fc.nat(2),
  gpu: fc.option(request, { nil: undefined, freq: 3 }),
});

function serves(device: GpuInfo, { gpu: asked }: Shape) {
  return (
    asked !== undefined &&
    device.freeMillis >= asked.shareMillis &&
    device.memoryBytes >= (asked.memoryBytes ?? 0) &&
    (asked.models?.includes(device.model) ?? true)
  );
}

function fits(free: FreeCapacity, shape: Shape) {
  return (
    free.cpuMillis >= shape.cpuMillis &&
    free.memoryBytes >= shape.memoryBytes &&
    free.gpus.filter((device) => serves(device, shape)).length >= (shape.gpu?.count ?? 0)
  );
}

function isLawful(free: FreeCapacity, shape: Shape, gpus: number[]) {
  const served = free.gpus.filter((device) => gpus.includes(device.index) && serves(device, shape));
  return fits(free, shape) && served.length === gpus.length && gpus.length === (shape.gpu?.count ?? 0);
}

function freeAfter(free: FreeCapacity, shape: Shape, gpus: number[]): FreeCapacity {
  return {
    cpuMillis: free.cpuMillis - shape.cpuMillis,
    memoryBytes: free.memoryBytes - shape.memoryBytes,
    gpus: free.gpus.map((it) =>
      gpus.includes(it.index) ? { ...it, freeMillis: it.freeMillis - shape.gpu!.shareMillis } : it,
    ),
  };
}

it('ranks exactly the nodes that fit, through any changes', () => {
  const step = fc.tuple(fc.nat(9).map(String), fc.option(capacities), fc.nat(3));
  const asked = fc.array(shapes, { minLength: 4, maxLength: 4 });
  const property = fc.property(asked, fc.array(step, { maxLength: 60, size: 'max' }), (menu, steps) => {
    const index = new PackingIndex();
    const truth = new Map<string, FreeCapacity>();
    for (const [node, free, choice] of steps) {
      if (free) index.set(node, free);
      else index.delete(node);
      if (free) truth.set(node, free);
      else truth.delete(node);
      const shape = menu[choice];
      index.learn(shape);
      const ranked = [...index.ranked(shape)];
      const fitting = [...truth].filter(([, free]) => fits(free, shape)).map(([name]) => name);
      expect(ranked.map((candidate) => candidate.node).sort()).toEqual(fitting.sort());
      expect(ranked.every(({ node: name, gpus }) => isLawful(truth.get(name)!, shape, gpus))).toBe(true);
    }
  });
  fc.assert(property, { seed: 1, numRuns: 100 });
});

it('places every task that fits and never over-allocates', () => {
  const property = fc.property(
    fc.array(capacities),
    fc.array(shapes, { maxLength: 40, size: 'max' }),
    (nodes, tasks) => {
      const truth = new Map(nodes.map((free, at) => [`n${at}`, free]));
      const index = new PackingIndex();
      for (const [node, free] of truth) index.set(node, { ...free, idle: true });
      for (const shape of tasks) {
        index.learn(shape);
        const [best] = index.ranked(shape);
        expect(best !== undefined).toBe([...truth.values()].some((free) => fits(free, shape)));
        if (!best) continue;
        expect(isLawful(truth.get(best.node)!, shape, best.gpus)).toBe(true);
        truth.set(best.node, freeAfter(truth.get(best.node)!, shape, best.gpus));
        index.set(best.node, truth.get(best.node)!);
      }
    },
  );
  fc.assert(property, { seed: 2, numRuns: 100 });
});

it('ranks after long use as a fresh index does, when every node differs', () => {
  const menu = fc.sample(shapes, { seed: 3, numRuns: 8 });
  const truth = new Map(
    fc
      .sample(capacities, { seed: 4, numRuns: 1200 })
      .map((free, at): [string, FreeCapacity] => [`n${at}`, { ...free, memoryBytes: 10 + 1000 * at }]),
  );
  function fresh() {
    const index = new PackingIndex();
    for (const [node, free] of truth) index.set(node, free);
    for (const shape of menu) index.learn(shape);
    return index;
  }
  const used = fresh();
  for (let task = 0; task < 1500; task++) {
    const shape = menu[task % menu.length];
    const [best] = used.ranked(shape);
    if (task % 97 === 0) expect(best).toEqual(fresh().ranked(shape).next().value);
    if (!best) continue;
    truth.set(best.node, freeAfter(truth.get(best.node)!, shape, best.gpus));
    used.set(best.node, truth.get(best.node)!);
  }
  for (const shape of menu) {
    const ranked = [...used.ranked(shape)];
    expect(ranked).toEqual([...fresh().ranked(shape)]);
    expect(ranked).toHaveLength([...truth.values()].filter((free) => fits(free, shape)).length);
  }
});

it('still ranks every node that fits once, when there are too many nodes and shapes to score', () => {
  const truth = new Map(
    fc
      .sample(capacities, { seed: 5, numRuns: 1500 })
      .map((free, at): [string, FreeCapacity] => [`n${at}`, { ...free, memoryBytes: 1000 + at }]),
  );
  const index = new PackingIndex();
  for (const [node, free] of truth) index.set(node, free);
  // Shapes that fit everywhere and never repeat spend the whole budget.
  for (let memoryBytes = 0; memoryBytes < 200; memoryBytes++)
    index.ranked({ cpuMillis: 0, memoryBytes }).next();
  fc.sample(shapes, { seed: 6, numRuns: 40 }).forEach((sampled, at) => {
    const shape = { ...sampled, memoryBytes: 500 + 50 * at };
    index.learn(shape);
    const ranked = [...index.ranked(shape)];
    const fitting = [...truth].filter(([, free]) => fits(free, shape)).map(([node]) => node);
    expect(ranked.map(({ node }) => node).sort()).toEqual(fitting.sort());
    expect(ranked.every(({ node, gpus }) => isLawful(truth.get(node)!, shape, gpus))).toBe(true);
    if (ranked.length === 0) return;
    const [{ node, gpus }] = ranked;
    truth.set(node, freeAfter(truth.get(node)!, shape, gpus));
    index.set(node, truth.get(node)!);
  });
});
