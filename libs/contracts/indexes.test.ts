import fc from 'fast-check';
import { expect, it } from 'vitest';
import { arrayInput, encodeIndexes, formatIndexes, parseIndexes } from './indexes.js';
import { LIMITS } from './limits.js';
import { parse } from './parse.js';

it.each([
  [8, '0-7'],
  ['8', '0-7'],
  ['5-5', '5'],
  ['1-100', '1-100'],
  ['1..3', '1-3'],
  ['12, 3,7 ,3', '3,7,12'],
  ['0-9:3,1-2', '0-3,6,9'],
  ['1-1000000', '1-1000000'],
])('reads the array %j as the tasks %s', (typed, tasks) => {
  expect(formatIndexes(parse(arrayInput, typed))).toBe(tasks);
});

it.each([
  [0, 'must be at least 1'],
  [1_000_001, 'must be at most 1000000'],
  ['9-3', '9-3 ends before it starts'],
  ['0-9%2', 'use --max-running'],
  ['1-9:0', 'has a step of 0'],
  ['1,,2', '"" is not an index or a range'],
  ['-3', '"-3" is not an index or a range'],
  ['0-1000000', 'names more than 1000000 tasks'],
  ['2000000-2000001', 'is above the highest index'],
  ['bitmap:AQ==', 'is not an index or a range'],
])('refuses the array %j', (typed, cause) => {
  expect(() => parse(arrayInput, typed)).toThrow(cause);
});

it('reads back what it writes, as a list or as a bitmap', () => {
  const gapsAndLengths = fc.array(fc.tuple(fc.nat(3), fc.nat(3)), {
    minLength: 1,
    maxLength: 3000,
    size: 'max',
  });
  const forms = new Set();
  const property = fc.property(gapsAndLengths, (steps) => {
    let end = -1;
    const ranges = steps.map(([gap, length]) => [end + 1 + gap, (end += 2 + gap + length)]);
    const text = encodeIndexes(ranges);
    forms.add(text.startsWith('bitmap:'));
    expect(parseIndexes(text)).toEqual(ranges);
  });
  fc.assert(property, { seed: 1, numRuns: 30 });
  expect(forms.size).toBe(2);
});

it('fits the most scattered million into an event', () => {
  expect(encodeIndexes(parseIndexes(`1-${LIMITS.taskIndex}:2`)).length).toBeLessThan(LIMITS.specBytes * 0.7);
});
