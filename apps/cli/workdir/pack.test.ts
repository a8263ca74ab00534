import { randomBytes } from 'node:crypto';
import { linkSync, mkdirSync, mkdtempSync, rmSync, symlinkSync, utimesSync, writeFileSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { dirname, join } from 'node:path';
import { Parser } from 'tar';
import { afterAll, expect, it } from 'vitest';
import { LIMITS } from '#contracts';
import { packFolder } from './pack.js';

const top = mkdtempSync(join(tmpdir(), 'berth-pack-'));
afterAll(() => rmSync(top, { recursive: true }));

function folderOf(files) {
  const folder = mkdtempSync(join(top, 'f'));
  for (const [path, content] of Object.entries(files)) {
    mkdirSync(dirname(join(folder, path)), { recursive: true });
    writeFileSync(join(folder, path), content);
  }
  return folder;
}

async function shipped(folder) {
  const entries = [];
  const parser = new Parser({ onReadEntry: (entry) => entries.push(entry.resume() ?? entry) });
  const archive = await packFolder(folder);
  await new Promise((resolve) => parser.on('end', resolve).end(archive));
  return entries
    .filter(({ type }) => type !== 'Directory')
    .map(({ path, linkpath }) => (linkpath ? `${path} -> ${linkpath}` : path));
}

it('leaves out .git and what nested .gitignore files list', async () => {
  const folder = folderOf({
    '.git/info/exclude': 'private',
    '.gitignore': '\uFEFF*.log\r\nbuild/\r\n/top\r\n',
    'sub/.gitignore': '!keep.log\n!build/\n/local',
    ...Object.fromEntries(
      [
        '@a',
        'A.LOG',
        'a.log',
        'build/x',
        'local',
        'private',
        'top',
        'sub/build/x',
        'sub/build/y.log',
        'sub/keep.log',
        'sub/local',
        'sub/top',
      ].map((path) => [path, '']),
    ),
  });
  expect(await shipped(folder)).toEqual([
    '.gitignore',
    '@a',
    'A.LOG',
    'local',
    'sub/.gitignore',
    'sub/build/x',
    'sub/keep.log',
    'sub/top',
  ]);
});

it("heeds the repository's rules above the folder, even when they list the folder itself", async () => {
  const repository = folderOf({ '.git/HEAD': '', '.gitignore': '.env\nout/', 'out/.env': '', 'out/app': '' });
  expect(await shipped(join(repository, 'out'))).toEqual(['app']);
});

it('keeps a link as a link', async () => {
  const folder = folderOf({ 'data/x': '' });
  symlinkSync('data', join(folder, 'link'));
  expect(await shipped(folder)).toEqual(['data/x', 'link -> data']);
});

it.each(['/usr/bin/python3', '../../elsewhere'])('does not follow a link to %s', async (target) => {
  const folder = folderOf({ 'bin/x': '' });
  symlinkSync(target, join(folder, 'bin/link'));
  expect(await shipped(folder)).toContain(`bin/link -> ${target}`);
});

it('gives equal folders equal bytes, whatever their times and inodes', async () => {
  const [first, second] = [folderOf({ a: 'x', 'd/b': 'x' }), folderOf({ 'd/b': 'x' })];
  linkSync(join(second, 'd/b'), join(second, 'a'));
  for (const path of ['a', 'd', '.']) utimesSync(join(second, path), 1e9, 1e9);
  expect(await packFolder(second)).toEqual(await packFolder(first));
});

it('refuses a folder just over a limit, and names its largest file', async () => {
  const folder = folderOf({ big: randomBytes(4096), small: 'x' });
  const exact = {
    workdirBytes: (await packFolder(folder)).length,
    workdirUnpackedBytes: 4097,
    workdirEntries: 2,
  };
  for (const [limit, amount] of Object.entries(exact)) {
    await packFolder(folder, { ...LIMITS, [limit]: amount });
    await expect(packFolder(folder, { ...LIMITS, [limit]: amount - 1 })).rejects.toThrow('are big (4Ki)');
  }
});
