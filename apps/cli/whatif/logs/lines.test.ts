import { mkdtempSync, rmSync, writeFileSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { gzipSync } from 'node:zlib';
import { afterAll, expect, it } from 'vitest';
import { expandHostList } from '../../slurm/host-list.js';
import { logFile, MAX_LINE_LENGTH } from './lines.js';

const folder = mkdtempSync(join(tmpdir(), 'berth-lines-'));
afterAll(() => rmSync(folder, { recursive: true }));

async function linesOf(content: string | Buffer) {
  writeFileSync(join(folder, 'log'), content);
  const lines: string[] = [];
  await logFile(join(folder, 'log')).readLines((text, line) => lines.push(`${line} ${text}`));
  return lines;
}

it.each([
  ['LF', 'a\n\né\n'],
  ['CRLF and a byte order mark', '\ufeffa\r\n\r\né'],
  ['CR', 'a\r\ré'],
  ['UTF-16', Buffer.from('\ufeffa\r\n \r\né\r\n', 'utf16le')],
  ['gzip', gzipSync('a\n\né\n')],
  ['gzip files joined', Buffer.concat([gzipSync('a\n\n'), gzipSync('é\n')])],
])('numbers the lines of %s alike', async (_, content) => {
  expect(await linesOf(content)).toEqual(['1 a', '3 é']);
});

it('counts a CRLF once when a read ends inside it', async () => {
  expect((await linesOf(`${'x'.repeat(2 ** 16 - 1)}\r\nb`)).at(-1)).toBe('2 b');
});

it.each([
  [gzipSync('a\n'.repeat(1000)).subarray(0, -9), 'is a damaged gzip file'],
  [Buffer.from('PK\x03\x04\0\0'), 'is not text'],
  [`a\n${'x'.repeat(2 * MAX_LINE_LENGTH)}`, 'line 2 is longer than 1Mi'],
])('refuses a file that cannot be a whole log (%#)', async (content, cause) => {
  await expect(linesOf(content)).rejects.toThrow(cause);
});

it('names a file that is missing', async () => {
  await expect(logFile(join(folder, 'none')).readLines(() => undefined)).rejects.toThrow(
    /none: no such file/,
  );
});

it.each([
  ['a', ['a']],
  ['gpu-[08-10,12],login', ['gpu-08', 'gpu-09', 'gpu-10', 'gpu-12', 'login']],
  ['r[1-2]n[9-10]x', ['r1n9x', 'r1n10x', 'r2n9x', 'r2n10x']],
  ['n[1-2', undefined],
  ['n[3-1]', undefined],
  ['n[1-999999999]', undefined],
  ['n[1-10][1-11]', undefined],
])('expands the host list %s', (list, hosts) => {
  expect(expandHostList(list, 100)).toEqual(hosts);
});
