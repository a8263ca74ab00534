import { mkdtempSync, rmSync, writeFileSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { afterAll, beforeAll, beforeEach, describe, expect, it } from 'vitest';
import { loadManifests } from '../manifests/load.js';
import { divertNotes } from '../output/print.js';
import { sweepOfFlags } from './load-sweep.js';

const folder = mkdtempSync(join(tmpdir(), 'berth-sweep-'));
afterAll(() => rmSync(folder, { recursive: true }));

let notes = '';
beforeAll(() => divertNotes((text) => (notes += text)));
afterAll(() => divertNotes(undefined));
beforeEach(() => void (notes = ''));

function saved(name, content) {
  writeFileSync(join(folder, name), content);
  return join(folder, name);
}

async function read(name, content, shell, flags = {}) {
  const table = (await sweepOfFlags({ each: saved(name, content), ...flags }, { shell }))!;
  return [table.columns.map((column) => column.toLowerCase()), ...table];
}

const TABLE = [
  ['lr', 'note'],
  ['0.10', 'a, "b"\nc'],
  ['1e-3', 'é'],
];
const CSV = 'lr,note\n0.10,"a, ""b""\nc"\n1e-3,é\n';
const separated = (delimiter) => CSV.replace(/,(?! )/g, delimiter);

describe.each(['run {lr} {note}', 'run'])('a table for "%s"', (shell) => {
  it.each([
    ['as it is', 'rows.csv', CSV],
    ['with a mark, CRLF and an upper-case name', 'ROWS.CSV', `\ufeff${CSV.replaceAll('\n', '\r\n')}`],
    ['with CR and no last one', 'rows.csv', CSV.trim().replaceAll('\n', '\r')],
    ['in UTF-16 with tabs', 'rows.tsv', Buffer.from(`\ufeff${separated('\t')}`, 'utf16le')],
    ['with semicolons', 'rows.csv', separated(';')],
    ['with a declared separator', 'rows.csv', `sep=:\n${separated(':')}`],
    ['below a title', 'rows.csv', `My sweep,\n# by me, today\n\n${CSV}`],
    [
      'with empty rows and trailing separators',
      'rows.csv',
      ',,\nlr,note,\n\n0.10,"a, ""b""\nc",\n,,\n1e-3,é,,\n \n',
    ],
    ['padded', 'rows.csv', ' LR , Note \n 0.10 , "a, ""b""\nc" \n1e-3, é\n'],
    ['joined from two', 'rows.csv', CSV.replace('1e-3', '\ufefflr,note\n1e-3')],
    ['with the index of pandas', 'rows.csv', ',lr,note\n0,0.10,"a, ""b""\nc"\n1,1e-3,é\n'],
    [
      'as JSON Lines',
      'rows.jsonl',
      '{"lr":0.10,"note":"a, \\"b\\"\\nc"}\r\n\r\n{"note":"\\u00e9","lr":1e-3}',
    ],
    ['as a JSON array', 'rows', '[\n {"lr": 0.10, "note": "a, \\"b\\"\\nc"},\n {"lr": 1e-3, "note": "é"}\n]'],
  ])('reads the same %s', async (_, name, content) => {
    expect(await read(name, content, shell)).toEqual(TABLE);
    expect(notes).toBe('');
  });
});

describe('a file whose name does not tell', () => {
  it.each(['cat {}', 'cat "$BERTH_PARAM"', './script'])(
    'is a list of names with commas for "%s"',
    async (shell) => {
      const names = ['Smith, J.pdf', 'Doe, A.pdf', '"x";y'];
      expect((await read('list.txt', `\ufeff${names.join('\r\n\r\n')}`, shell)).flat()).toEqual([
        '',
        ...names,
      ]);
    },
  );

  it('is a list for {} beside the columns of a grid', async () => {
    expect((await read('list', 'k,b\nc,d', 'run {} {k}', { grid: ['k=1'] }))[1]).toEqual(['k,b', '1']);
  });

  it.each(['run {lr}', 'run $BERTH_PARAM_LR', 'run {lrr}'])('is a table for "%s"', async (shell) => {
    expect(await read('rows.txt', CSV, shell)).toEqual(TABLE);
  });

  it('is not guessed at when the command does not tell either', async () => {
    await expect(read('rows.txt', CSV, './script')).rejects.toThrow(
      /rows.txt: line 1: may name.*--each-format/,
    );
    expect(await read('rows.txt', CSV, './script', { eachFormat: 'csv' })).toEqual(TABLE);
  });
});

it.each([
  ['a.csv', 'file\na,b.txt\nfile\n', '{file}', [['file'], ['a,b.txt'], ['file']], ''],
  ['a.csv', 'a.txt\nb,c.txt\n', '{}', [[''], ['a.txt'], ['b,c.txt']], ''],
  ['a.csv', 'name\nann\n', '{}', [['name'], ['ann']], 'line 1: "name" is taken for the column\'s name'],
  [
    'a.csv',
    'a,b\n5" disk," x "\n',
    '{a}',
    [
      ['a', 'b'],
      ['5" disk', ' x '],
    ],
    '',
  ],
  [
    'a.tsv',
    'a\tb\tc\n\t\t3\n1\t2\n',
    '{a}',
    [
      ['a', 'b', 'c'],
      ['', '', '3'],
      ['1', '2', ''],
    ],
    '',
  ],
  [
    'a.csv',
    'a;b\n0,5;x\n',
    '{a}',
    [
      ['a', 'b'],
      ['0,5', 'x'],
    ],
    'line 2: 0,5 is passed on as it is',
  ],
  ['a.txt', 'a\n b \n', '{}', [[''], ['a'], [' b ']], 'line 2: starts or ends with a space'],
  [
    'a.jsonl',
    '{"id":12345678901234567890,"c":{"x":1.0}}',
    '{id}',
    [
      ['id', 'c'],
      ['12345678901234567890', '{"x":1.0}'],
    ],
    '',
  ],
  ['a.json', '["a", 1.50, null]', '{}', [[''], ['a'], ['1.50'], ['']], ''],
])('reads %s with %j for %s', async (name, content, shell, rows, note) => {
  expect(await read(name, content, shell)).toEqual(rows);
  expect(note ? notes : !notes).toEqual(note ? expect.stringContaining(note) : true);
});

it.each([
  ['a.csv', 'Title\n\na,b\n"1\n",2\n\n3,4,5\n', 'line 7: has 3 cells under a header of 2'],
  ['a.csv', 'a,b\n1,2\nExported today\n', 'line 3: has one cell'],
  ['a.csv', 'x,y,a\n1,2\n', 'line 2: has no "a", which the job uses'],
  ['a.csv', 'a,b\n1,2\n\n"3,4\n"5",6\n', 'line 4: has a quote that does not end'],
  ['a.csv', 'a,b\n1",2\n"3,4\n"5",6\n', 'line 3: has a quote that does not end'],
  ['a.csv', '0.1,3\n0.2,4\n', 'line 1: "0.1, 3" looks like values'],
  ['a.csv', 'a,A\n1,2\n', 'line 1: the columns "a" and "A" would both be'],
  ['a.csv', 'a,b\n', 'has no rows'],
  ['a.txt', '\n\n', 'has no rows'],
  ['a.txt', 'a\nb\0c', 'line 2: has a NUL character'],
  ['a.txt', Buffer.from('café', 'latin1'), 'is not UTF-8 text'],
  ['a.jsonl', '{"a":1}\n\n{"a":2,}\n', 'line 3: is not JSON'],
  ['a.jsonl', '{"a":1}\n{"b":2}\n', 'line 2: has no "a"'],
  ['a.json', '[\n{"a":1},\n{a:2}\n]', 'line 3: is not JSON'],
  ['a.xlsx', 'PK', 'cannot be read; save it as CSV'],
])('refuses %s with %j', async (name, content, message) => {
  await expect(read(name, content, 'run {a}')).rejects.toThrow(`${name}: ${message}`);
});

it('refuses a grid that a shell has taken apart, or that repeats a name', async () => {
  const grid = async (typed, command) => sweepOfFlags({ grid: typed }, { command });
  await expect(grid(['seed=1'], ['seed=2', 'run'])).rejects.toThrow('"seed=2" is no program');
  await expect(grid(['k=1', 'k=2'], ['run'])).rejects.toThrow('--grid: k is given twice');
});

describe('a job in a file', () => {
  const load = async (fields) => (await loadManifests([saved('job.yaml', `kind: Job\n${fields}`)]))[0];

  it('keeps the spelling of its values, and takes placeholders without quotes', async () => {
    const { table, checked } = await load(
      'command: [run, {lr}, {n}]\nenv: {S: {seed}}\neach: [{n: 007}]\ngrid: {lr: [0.10, 1e-3], seed: 1..2}',
    );
    expect([...table!].join(' ')).toBe('007,0.10,1 007,0.10,2 007,1e-3,1 007,1e-3,2');
    expect(checked.job.spec).toMatchObject({
      tasks: 4,
      command: ['run', '{lr}', '{n}'],
      env: { S: '{seed}' },
    });
  });

  it('finds its rows from the file', async () => {
    saved('beside.csv', CSV);
    expect([...(await load('shell: run {lr}\neach: beside.csv')).table!]).toEqual(TABLE.slice(1));
  });

  it.each([
    ['shell: x\neach: absent.csv', 'absent.csv: no such file'],
    ['shell: x\ngrid: [1]', 'grid: expected names with their values'],
    ['shell: x\neach: {a: 1}', 'each: expected a list'],
    ['shell: x\ngird: {a: 1}', 'did you mean "grid"?'],
    ['shell: x\nparameters: {a: 1}', 'give tasks their values with "each" or "grid"'],
    ['shell: x {seeds}\ngrid: {seed: 1..2}', 'shell: {seeds} is no column; did you mean {seed}?'],
  ])('is refused with %j', async (fields, message) => {
    await expect(load(fields)).rejects.toThrow(message);
  });
});
