import fc from 'fast-check';
import { expect, it } from 'vitest';
import { blobsOf, LIMITS } from '#contracts';
import { LayoutScanner } from './parameter-layout.js';
import { ParameterStore } from './parameter-store.js';

function stored(text) {
  const parts = blobsOf(Buffer.from(text));
  const scanner = new LayoutScanner();
  for (const part of parts) scanner.see(part);
  const layout = scanner.finish();
  const reads: number[] = [];
  const read = async (_key, part) => (reads.push(part), { data: parts[part], totalBytes: 0 });
  return { layout, reads, store: new ParameterStore({ read, layoutOf: async () => layout }) };
}

const lineOf = (value) => `${JSON.stringify([value])}\n`;

it('finds each row, wherever the parts are cut', async () => {
  // With a header of 6 bytes, four lines of about a quarter of a part end on, before and after its last byte.
  const quarter = fc.integer({ min: -4, max: 1 }).map((more) => LIMITS.blobBytes / 4 - 5 + more);
  await fc.assert(
    fc.asyncProperty(fc.array(quarter, { minLength: 4, maxLength: 10 }), async (lengths) => {
      const lines = lengths.map((length, row) => lineOf(String(row).repeat(length)));
      const { store } = stored(lineOf('a') + lines.join(''));
      for (const [row, line] of lines.entries())
        expect(Buffer.from(await store.line('d', row)).toString() === line).toBe(true);
    }),
    { seed: 1, numRuns: 40 },
  );
});

it('reads one part for a row, and not again for its neighbour', async () => {
  const lines = Array.from({ length: 50_000 }, (_, row) => lineOf(`row ${row}`.padEnd(50)));
  const { store, reads, layout } = stored(lineOf('a') + lines.join(''));
  const found = await Promise.all([store.line('d', 49_998), store.line('d', 49_999)]);
  expect(Buffer.concat(found).toString()).toBe(lines.slice(-2).join(''));
  expect([layout.rows, reads]).toEqual([50_000, [10]]);
  await expect(store.line('d', 50_000)).rejects.toThrow('last row is 49999');
});

it.each([
  ['["a"]\n', 'expected a line of columns, and then rows'],
  ['["a"]\n["1"]', 'line 2: does not end with a newline'],
  ['["a","A"]\n["1"]\n', 'line 1: the columns "a" and "A" would both be'],
  ['["a"]\n[1]\n', 'line 2: expected an array of strings'],
  ['["a"]\n["1","2"]\n', 'line 2: has more values'],
  ['["a"]\n["\\u0000"]\n', 'line 2: a value contains a NUL'],
  [`["a"]\n${'x'.repeat(200_000)}`, 'line 2: is longer than 120Ki'],
])('refuses a malformed table, case %#', (text, message) => expect(() => stored(text)).toThrow(message));
