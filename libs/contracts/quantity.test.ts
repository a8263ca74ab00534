import { expect, it } from 'vitest';
import { bytes, millis } from './quantity.js';

it('reads every whole number of thousandths exactly', () => {
  for (const base of [0, 999_999_990_000])
    for (let amount = base; amount < base + 5000; amount++) expect(millis.parse(amount / 1000)).toBe(amount);
});

it.each([
  ['2/3', 666],
  ['0.6667', 666],
  ['333.5m', 333],
  ['0.00001', 1],
  ['0/4', 0],
  ['1/0', undefined],
  ['1/2/3', undefined],
])('reads %s as %s thousandths', (typed, expected) => {
  expect(millis.safeParse(typed).data).toBe(expected);
});

it('rounds memory up', () => {
  expect(bytes.parse('0.1Ki')).toBe(103);
});
