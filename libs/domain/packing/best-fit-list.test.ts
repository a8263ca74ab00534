import fc from 'fast-check';
import { expect, it } from 'vitest';
import { BestFitList } from './best-fit-list.js';

const compare = (a, b) => a.cpuMillis + a.memoryBytes - b.cpuMillis - b.memoryBytes || a.id - b.id;
const size = fc.record({ cpuMillis: fc.nat(100), memoryBytes: fc.nat(100) });

it('finds what a scan of a sorted list finds, as it grows to many blocks and shrinks to none', () => {
  const steps = fc.array(fc.tuple(size, size, fc.nat()), { minLength: 1200, maxLength: 1200 });
  const property = fc.property(steps, (steps) => {
    const list = new BestFitList(compare);
    const sorted = [];
    for (const [id, [free, wanted, pick]] of steps.entries()) {
      if (id < steps.length / 2 !== (pick % 8 === 0) || sorted.length === 0) {
        const item = { ...free, id };
        list.add(item);
        sorted.push(item);
        sorted.sort(compare);
      } else list.delete(sorted.splice(pick % sorted.length, 1)[0]);
      const previous = pick % 3 === 0 ? sorted[pick % sorted.length] : undefined;
      const isFrom = (item) => !previous || compare(item, previous) > 0;
      const hasRoom = (item) => item.cpuMillis >= wanted.cpuMillis && item.memoryBytes >= wanted.memoryBytes;
      expect(list.firstWith(wanted, isFrom)).toBe(sorted.find((item) => isFrom(item) && hasRoom(item)));
    }
    expect(list.length).toBe(sorted.length);
  });
  fc.assert(property, { seed: 1, numRuns: 3, endOnFailure: true });
});
