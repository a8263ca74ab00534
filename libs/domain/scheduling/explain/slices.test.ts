import { expect, it } from 'vitest';
import { inOneGo, sortInSlices } from './slices.js';

it.each([
  ['in order', (at: number) => at],
  ['reversed', (at: number) => -at],
  ['with many ties', (at: number) => (at * 7919) % 13],
])('sorts a list that is %s as a stable sort does', (_, keyAt) => {
  const items = Array.from({ length: 2501 }, (_, at) => ({ at, key: keyAt(at) }));
  const compare = (a, b) => a.key - b.key;
  expect(inOneGo(sortInSlices(items, compare))).toEqual(items.toSorted(compare));
});
