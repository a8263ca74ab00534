import { describe, expect, it } from 'vitest';
import { tableOf } from './sweep.js';

const rowsOf = (sweep, job?) => {
  const table = tableOf(sweep, job)!;
  return [table.columns, ...table];
};

describe('a grid', () => {
  it.each([
    ['0.10, 1e-3,007', ['0.10', '1e-3', '007']],
    ['1..3', ['1', '2', '3']],
    ['0,8..20:5,1-3', ['0', '8', '13', '18', '1-3']],
    ['-1..1', ['-1', '0', '1']],
    ['008..010', ['008', '009', '010']],
    ['0..4..2', ['0', '2', '4']],
    ['-0.1..0.3:0.2', ['-0.1', '0.1', '0.3']],
    ['9007199254740993..9007199254740994', ['9007199254740993', '9007199254740994']],
    ['64\\,64,../a,v1..v2', ['64,64', '../a', 'v1..v2']],
    [
      [0.1, 'a,b', '', true, '1..2', [64, 64]],
      ['0.1', 'a,b', '', 'true', '1', '2', '[64,64]'],
    ],
    [7, ['7']],
  ])('reads %j', (axis, values) => expect(rowsOf({ grid: { k: axis } }).flat()).toEqual(['k', ...values]));

  it.each([
    [{ k: '3..1' }, 'grid: k: 3..1 ends before it starts'],
    [{ k: '1..3:0' }, 'must be above 0'],
    [{ k: '0.1..0.5' }, 'needs a step'],
    [{ k: 'a,,b' }, 'has an empty value'],
    [{ k: [] }, 'k: has no values'],
    [{ k: null }, 'k: expected a list'],
    [{}, 'expected names'],
    [{ k: 1, K: 2 }, 'would both be BERTH_PARAM_K'],
    [{ k: '1..99999999999999' }, 'makes more than 1000000 tasks'],
    [{ a: '1..1000', b: '0..1000' }, 'makes more than 1000000 tasks'],
  ])('refuses %j', (grid, message) => expect(() => tableOf({ grid })).toThrow(message));

  it('multiplies rows, with its last column the fastest', () => {
    expect(rowsOf({ each: ['x', 'y'], grid: { a: '1..2', b: 'p,q' } }).map((row) => row.join(''))).toEqual(
      'ab x1p x1q x2p x2q y1p y1q y2p y2q'.split(' '),
    );
  });
});

describe('a list', () => {
  const sparse = [
    { a: 1, b: null },
    { B: { c: 2 }, A: 3n },
    { a: 'x', note: 'n' },
  ];

  it('has the keys of all its objects for columns, in any order and case', () => {
    expect(rowsOf({ each: sparse }, { command: ['run', '{a}'] })).toEqual([
      ['a', 'b', 'note'],
      ['1', '', ''],
      ['3', '{"c":2}', ''],
      ['x', '', 'n'],
    ]);
  });

  it('must have what the job uses in every object', () => {
    expect(() => tableOf({ each: sparse }, { command: ['{B}'] })).toThrow('each: item 3: has no "b"');
    expect(() => tableOf({ each: sparse }, { shell: 'echo $BERTH_PARAM_NOTE' })).toThrow(
      'item 1: has no "note"',
    );
  });

  it.each([
    [[], 'each: has no rows'],
    ['rows.csv', 'each: expected a list'],
    [['a', { b: 1 }], 'item 2: is an object, unlike item 1'],
    [['a\0'], 'item 1: a value contains a NUL character'],
    [['é'.repeat(70_000)], "item 1: a task's values may hold at most 120Ki"],
    [[{ a: 1, A: 2 }], 'the column "a" is given twice'],
  ])('is refused, case %#', (each, message) => expect(() => tableOf({ each })).toThrow(message));
});

it("refuses at once a row that an interpreter's code would run", () => {
  const job = { command: ['python', '-c', 'open("{}")'] };
  expect(tableOf({ each: ['a.txt'] }, job)?.rows).toBe(1);
  expect(() => tableOf({ each: ['a.txt', '"); quit("'] }, job)).toThrow(
    /^task 1: \{\} stands in a program's code/,
  );
});
