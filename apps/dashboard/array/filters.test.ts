import { expect, it } from 'vitest';
import { parseIndexes } from '#contracts';
import { boundsOf, cellsWith, indexesIn, listOf, matchesWords, within } from './filters.js';

it('keeps to the indexes that an array has within a block', () => {
  const indexes = indexesIn(within(parseIndexes('0-4,8,10-20,50'), boundsOf('3-11')));
  expect([listOf(indexes), boundsOf('3-x')]).toEqual(['3-4,8,10-11', undefined]);
  const cells = [0, 5, 10, 15].map((first) => ({ first, last: first + 2, states: {} }));
  expect(cellsWith(cells, [3, 7, 8, 15])).toEqual([false, true, false, true]);
});

it.each([
  ['lr=0.1', true],
  ['lr=0.', false],
  ['lr=0.1 RESNET', true],
  ['lr=0.1 vit', false],
  ['depth=50', true],
  ['constructor=x', false],
])('matches parameters against %s: %s', (typed, expected) => {
  expect(matchesWords({ lr: '0.1', model: 'resnet --depth=50' }, typed)).toBe(expected);
});
