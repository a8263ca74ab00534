import { expect, it } from 'vitest';
import { z } from 'zod';
import { closestTo, parse } from './parse.js';
import { counted, formatCause, formatList } from './wording.js';

it('counts one thing in the singular, and any other amount in the plural', () => {
  expect([0, 1, 2, 0.5].map((amount) => counted(amount, 'task'))).toEqual([
    '0 tasks',
    '1 task',
    '2 tasks',
    '0.5 tasks',
  ]);
  expect(counted(2, 'entry', 'entries')).toBe('2 entries');
});

it.each([
  ['', ''],
  ['a', 'a'],
  ['ab', 'a and b'],
  ['abc', 'a, b and c'],
  ['abcde', 'a, b, c and 2 others'],
])('lists "%s"', (items, text) => expect(formatList([...items], 'and', 3)).toBe(text));

it("gives the system's cause without its code and call", () => {
  expect(formatCause(new Error("ENOENT: no such file or directory, open 'a, b'"))).toBe(
    'no such file or directory',
  );
  expect(formatCause(new Error('is over the limit, by far'))).toBe('is over the limit, by far');
});

it.each([
  ['time', 'timeout'],
  ['nmae', 'name'],
  ['TIMEOUTS', 'timeout'],
  ['t', undefined],
  ['partition', undefined],
])('takes "%s" for %s', (typed, meant) =>
  expect(closestTo(typed, ['name', 'timeout', 'timestamps'])).toBe(meant),
);

it.each([
  [z.int().max(9), 10, 'must be at most 9'],
  [z.number().positive(), 0, 'must be above 0'],
  [z.int(), 0.5, 'must be a whole number'],
  [z.string().min(1), '', 'must not be empty'],
  [z.array(z.int()).max(1), [1, 2], 'must have at most 1 item'],
  [z.string(), 7, 'must be text'],
  [z.enum(['PACK', 'SPREAD']), 'SPRED', 'must be PACK or SPREAD; did you mean "SPREAD"?'],
  [z.int().max(9, 'is a digit'), 10, 'is a digit'],
])('words a bad value plainly: %#', (schema, value, told) => {
  expect(() => parse(z.object({ field: schema }), { field: value })).toThrow(
    new RegExp(`^field: ${told.replace('?', '\\?')}$`),
  );
});
