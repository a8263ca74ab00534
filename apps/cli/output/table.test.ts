import { expect, it } from 'vitest';
import { plain } from './print.js';
import { formatTable } from './table.js';

it('aligns wide characters, and leaves out a column that nothing fills', async () => {
  const table = await formatTable(['日本語', 'a'], {
    NAME: (name) => name,
    NONE: () => undefined,
    N: () => 0,
  });
  expect(table.split('\n')).toEqual(['NAME    N', '日本語  0', 'a       0']);
});

it("shows control characters in users' text as escapes", async () => {
  expect(await formatTable(['a\n\x1b[2J\x9b\u202e'], { NAME: (name) => name })).toBe(
    'NAME\na\\n\\u001b[2J\\u009b\\u202e',
  );
});

it('leaves JSON the same value', () => {
  const value = { name: '\\\x7f\x9b\u2028\n' };
  expect(JSON.parse(plain(JSON.stringify(value)))).toEqual(value);
});
