import fc from 'fast-check';
import { expect, it } from 'vitest';
import { IndexRanges } from './index-ranges.js';

const rangesOf = (indexes) => IndexRanges.of([...indexes].map((index) => [index, index + 1]));
const sorted = (indexes) => [...indexes].sort((a, b) => a - b);

it('behaves as a set of numbers, through small changes and large ones', () => {
  const indexes = fc.uniqueArray(fc.nat(400), { maxLength: 200, size: 'max' });
  const steps = fc.array(
    fc.tuple(fc.nat(2), fc.oneof(indexes, fc.uniqueArray(fc.nat(400), { maxLength: 4 }))),
  );
  const property = fc.property(indexes, steps, (start, steps) => {
    const [set, model] = [rangesOf(start), new Set(start)];
    for (const [move, others] of steps) {
      const [other, shared] = [rangesOf(others), sorted(others.filter((index) => model.has(index)))];
      expect([...set.intersect(other)]).toEqual(shared);
      expect([...set.without(other)]).toEqual(sorted(model).filter((index) => !others.includes(index)));
      if (move === 0) {
        expect([...set.take(other)]).toEqual(shared);
        for (const index of shared) model.delete(index);
      } else if (move === 1) {
        set.addAll(other.without(set));
        for (const index of others) model.add(index);
      } else
        for (const index of sorted(model).slice(0, others.length))
          expect(set.delete(index)).toBe(model.delete(index));
      expect([set.size, [...set.ranges()]]).toEqual([model.size, [...rangesOf(model).ranges()]]);
    }
  });
  fc.assert(property, { seed: 1, numRuns: 100 });
});
