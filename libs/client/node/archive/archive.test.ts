import { execFileSync } from 'node:child_process';
import {
  mkdirSync,
  mkdtempSync,
  readdirSync,
  readFileSync,
  rmSync,
  symlinkSync,
  writeFileSync,
} from 'node:fs';
import { tmpdir } from 'node:os';
import { Readable } from 'node:stream';
import { buffer, text } from 'node:stream/consumers';
import { afterAll, expect, it } from 'vitest';
import { bytesOfPath, pathOfBytes, readArchive, spellPath, writeArchive } from './index.js';

const top = mkdtempSync(`${tmpdir()}/berth-archive-`);
afterAll(() => rmSync(top, { recursive: true }));

const LATIN_1 = pathOfBytes(Buffer.from('caf\xe9', 'latin1'));
const NAMES = [
  '@a',
  '-rf',
  'two\nlines',
  'back\\slash',
  'naïve 🐍',
  LATIN_1,
  `${'é'.repeat(100)}\n${'x'.repeat(50)}`,
];

const fileOf = (path, content = 'data', sizeBytes = content.length) => ({
  ...{ kind: 'file' as const, path, mode: 0o640, mtimeMs: 1_700_000_000_123, sizeBytes },
  content: Readable.from([Buffer.from(content)]),
});

async function read(archive: Buffer) {
  const entries = [];
  for await (const entry of readArchive(Readable.from([archive])))
    entries.push(entry.kind === 'file' ? { ...entry, content: await text(entry.content) } : entry);
  return entries;
}

it('gives any bytes back from their path, and spells the odd ones', () => {
  const bytes = Buffer.concat([Buffer.from('é💀/'), Buffer.from('caf\xe9\n', 'latin1')]);
  expect(bytesOfPath(pathOfBytes(bytes))).toEqual(bytes);
  expect(spellPath(pathOfBytes(bytes))).toBe('é💀/caf\\xe9\\x0a');
});

it.each(NAMES)('carries the name %j as a file, a target and a deletion', async (name) => {
  const link = { kind: 'link' as const, path: 'l', target: name, mode: 0o777, mtimeMs: 1000 };
  const deleted = { kind: 'deleted' as const, path: name };
  const entries = await read(await buffer(writeArchive([deleted, fileOf(name), link])));
  expect(entries).toEqual([deleted, { ...fileOf(name), content: 'data' }, link]);
});

it('writes what tar(1) unpacks, without a trace of the deletions', async () => {
  const into = mkdtempSync(`${top}/out`);
  const input = await buffer(
    writeArchive([{ kind: 'deleted', path: 'gone' }, ...NAMES.map((name) => fileOf(name))]),
  );
  execFileSync('tar', ['-xz', '-C', into], { input, stdio: 'pipe' });
  expect(readdirSync(into, 'buffer').map(pathOfBytes).sort()).toEqual(NAMES.toSorted());
  expect(readFileSync(bytesOfPath(into, LATIN_1), 'utf8')).toBe('data');
});

it.each(['gnu', 'posix', 'ustar'])('reads the %s format of tar(1)', async (format) => {
  const from = mkdtempSync(`${top}/in`);
  const [folder, name] = ['d'.repeat(90), `${LATIN_1}${'f'.repeat(90)}`];
  const target = 't'.repeat(format === 'ustar' ? 90 : 200);
  mkdirSync(`${from}/${folder}`);
  writeFileSync(bytesOfPath(from, folder, name), 'data');
  symlinkSync(target, `${from}/link`);
  expect(
    await read(execFileSync('tar', ['-cz', `--format=${format}`, '--sort=name', '-C', from, '.'])),
  ).toMatchObject([
    { kind: 'folder', path: folder },
    { kind: 'file', path: `${folder}/${name}`, content: 'data' },
    { kind: 'link', path: 'link', target },
  ]);
});

it.each([3, 5])('refuses a file of 4 bytes that was listed with %i', async (sizeBytes) => {
  await expect(buffer(writeArchive([fileOf('a', 'data', sizeBytes)]))).rejects.toThrow(
    'a changed while it was being packed',
  );
});
