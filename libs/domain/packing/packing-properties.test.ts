import fc from 'fast-check';
import { expect, it } from 'vitest';
import { PackingIndex, type Room, roomAfter, type RoomGpu, type Shape, simulate } from './index.js';

const GiB = 2 ** 30;
const model = fc.constantFrom('A', 'B');
const gpu = fc.record({
  model,
  memoryBytes: fc.constantFrom(16 * GiB, 40 * GiB),
  freeMillis: fc.constantFrom(0, 250, 600, 1000, 1000),
});
const rooms: fc.Arbitrary<Room> = fc.record({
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

function serves(device: RoomGpu, { gpu: asked }: Shape) {
  return (
    asked !== undefined &&
    device.freeMillis >= asked.shareMillis &&
    device.memoryBytes >= (asked.memoryBytes ?? 0) &&
    (asked.models?.includes(device.model) ?? true)
  );
}

function fits(room: Room, shape: Shape) {
  return (
    room.cpuMillis >= shape.cpuMillis &&
    room.memoryBytes >= shape.memoryBytes &&
    room.gpus.filter((device) => serves(device, shape)).length >= (shape.gpu?.count ?? 0)
  );
}

function isLawful(room: Room, shape: Shape, gpus: number[]) {
  const served = room.gpus.filter((device) => gpus.includes(device.index) && serves(device, shape));
  return fits(room, shape) && served.length === gpus.length && gpus.length === (shape.gpu?.count ?? 0);
}

it('ranks exactly the nodes that fit, through any changes', () => {
  const step = fc.tuple(fc.nat(9).map(String), fc.option(rooms), fc.nat(3));
  const asked = fc.array(shapes, { minLength: 4, maxLength: 4 });
  const property = fc.property(asked, fc.array(step, { maxLength: 60, size: 'max' }), (menu, steps) => {
    const index = new PackingIndex();
    const truth = new Map<string, Room>();
    for (const [node, room, choice] of steps) {
      if (room) index.set(node, room);
      else index.delete(node);
      if (room) truth.set(node, room);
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
    fc.array(rooms),
    fc.array(shapes, { maxLength: 40, size: 'max' }),
    (free, tasks) => {
      const truth = new Map(free.map((room, at) => [`n${at}`, room]));
      const { placements, rooms: left } = simulate(truth, tasks);
      tasks.forEach((shape, at) => {
        const placed = placements[at];
        expect(placed !== undefined).toBe([...truth.values()].some((room) => fits(room, shape)));
        if (!placed) return;
        expect(isLawful(truth.get(placed.node)!, shape, placed.gpus)).toBe(true);
        truth.set(placed.node, roomAfter(truth.get(placed.node)!, shape, placed.gpus));
      });
      expect(left).toEqual(truth);
    },
  );
  fc.assert(property, { seed: 2, numRuns: 100 });
});

it('ranks after long use as a fresh index does, when every room differs', () => {
  const menu = fc.sample(shapes, { seed: 3, numRuns: 8 });
  const truth = new Map(
    fc
      .sample(rooms, { seed: 4, numRuns: 1200 })
      .map((room, at): [string, Room] => [`n${at}`, { ...room, memoryBytes: 10 + 1000 * at }]),
  );
  function fresh() {
    const index = new PackingIndex();
    for (const [node, room] of truth) index.set(node, room);
    for (const shape of menu) index.learn(shape);
    return index;
  }
  const used = fresh();
  for (let task = 0; task < 1500; task++) {
    const shape = menu[task % menu.length];
    const [best] = used.ranked(shape);
    if (task % 97 === 0) expect(best).toEqual(fresh().ranked(shape).next().value);
    if (!best) continue;
    truth.set(best.node, roomAfter(truth.get(best.node)!, shape, best.gpus));
    used.set(best.node, truth.get(best.node)!);
  }
  for (const shape of menu) {
    const ranked = [...used.ranked(shape)];
    expect(ranked).toEqual([...fresh().ranked(shape)]);
    expect(ranked).toHaveLength([...truth.values()].filter((room) => fits(room, shape)).length);
  }
});

it('still ranks every node that fits once, when there are too many rooms and shapes to score', () => {
  const truth = new Map(
    fc
      .sample(rooms, { seed: 5, numRuns: 1500 })
      .map((room, at): [string, Room] => [`n${at}`, { ...room, memoryBytes: 1000 + at }]),
  );
  const index = new PackingIndex();
  for (const [node, room] of truth) index.set(node, room);
  // Shapes that fit everywhere and never repeat spend the whole allowance.
  for (let memoryBytes = 0; memoryBytes < 200; memoryBytes++)
    index.ranked({ cpuMillis: 0, memoryBytes }).next();
  fc.sample(shapes, { seed: 6, numRuns: 40 }).forEach((sampled, at) => {
    const shape = { ...sampled, memoryBytes: 500 + 50 * at };
    index.learn(shape);
    const ranked = [...index.ranked(shape)];
    const fitting = [...truth].filter(([, room]) => fits(room, shape)).map(([node]) => node);
    expect(ranked.map(({ node }) => node).sort()).toEqual(fitting.sort());
    expect(ranked.every(({ node, gpus }) => isLawful(truth.get(node)!, shape, gpus))).toBe(true);
    if (ranked.length === 0) return;
    const [{ node, gpus }] = ranked;
    truth.set(node, roomAfter(truth.get(node)!, shape, gpus));
    index.set(node, truth.get(node)!);
  });
});
