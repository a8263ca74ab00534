import { execFileSync } from 'node:child_process';
import { randomBytes } from 'node:crypto';
import { linkSync, mkdirSync, mkdtempSync, rmSync, symlinkSync, utimesSync, writeFileSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { dirname, join } from 'node:path';
import { Readable } from 'node:stream';
import { afterAll, afterEach, beforeEach, describe, expect, it, vi } from 'vitest';
import { bytesOfPath, pathOfBytes, readArchive } from '#client/node';
import { LIMITS } from '#contracts';
import { packFolder } from './pack.js';

const top = mkdtempSync(join(tmpdir(), 'berth-pack-'));
afterAll(() => rmSync(top, { recursive: true }));

let warnings: string[];
beforeEach(() => {
  warnings = [];
  vi.stubEnv('HOME', top);
  vi.stubEnv('XDG_CONFIG_HOME', top);
});
afterEach(() => vi.unstubAllEnvs());

function fill(folder, files) {
  for (const [path, content] of Object.entries(files)) {
    mkdirSync(bytesOfPath(folder, dirname(path)), { recursive: true });
    writeFileSync(bytesOfPath(folder, path), content);
  }
  return folder;
}

const folderOf = (files) => fill(mkdtempSync(join(top, 'f')), files);

function git(cwd, ...words) {
  const settings = ['user.name=a', 'user.email=a@example.com', 'protocol.file.allow=always'];
  execFileSync('git', [...settings.flatMap((each) => ['-c', each]), ...words], { cwd, stdio: 'pipe' });
}

/** With all of `tracked` committed, ignored or not. */
function repositoryOf(tracked, untracked = {}, folder = folderOf({})) {
  git(fill(folder, tracked), 'init');
  git(folder, 'add', '--force', '.');
  git(folder, 'commit', '--allow-empty', '-m', 'first');
  return fill(folder, untracked);
}

async function shipped(folder, kinds = ['file', 'link']) {
  const paths = [];
  const archive = await packFolder(folder, LIMITS, (text) => warnings.push(text));
  for await (const entry of readArchive(Readable.from([archive])))
    if (kinds.includes(entry.kind))
      paths.push('target' in entry ? `${entry.path} -> ${entry.target}` : entry.path);
  return paths;
}

describe('in a repository', () => {
  it('ships what is tracked though ignored, and what is new, but not what was deleted', async () => {
    const folder = repositoryOf(
      {
        '.gitignore': '*.csv\ndata/',
        'a.csv': '',
        'data/kept': '',
        'gone/x': '',
        'was-file': '',
        'was-folder/x': '',
      },
      { 'b.csv': '', 'data/other': '', new: '' },
    );
    for (const path of ['gone', 'was-file', 'was-folder']) rmSync(join(folder, path), { recursive: true });
    fill(folder, { 'was-file/y': '' });
    symlinkSync(folderOf({ x: 'outside' }), join(folder, 'was-folder'));
    expect(await shipped(folder, ['file'])).toEqual([
      '.gitignore',
      'a.csv',
      'data/kept',
      'new',
      'was-file/y',
    ]);
    expect(warnings).toEqual([]);
  });

  it.each(['with', 'without'])(
    "heeds info/exclude and the global file in a worktree's subfolder, %s git",
    async (mode) => {
      const main = repositoryOf({ 'sub/app': '' }, { '.git/info/exclude': 'secret.env' });
      const worktree = folderOf({});
      git(main, 'worktree', 'add', '--detach', worktree);
      fill(worktree, { 'sub/secret.env': '', 'sub/key.pem': '', other: '' });
      vi.stubEnv('XDG_CONFIG_HOME', folderOf({ 'git/ignore': '*.pem' }));
      if (mode === 'without') vi.stubEnv('PATH', top);
      expect(await shipped(join(worktree, 'sub'))).toEqual(['app']);
      expect(warnings).toEqual(mode === 'with' ? [] : [expect.stringContaining('git is not installed')]);
    },
  );

  it('asks submodules and nested repositories for their own files, also from a hook', async () => {
    const folder = repositoryOf({});
    git(folder, 'submodule', 'add', repositoryOf({ '.gitignore': '*.o', 'lib.c': '' }), 'module');
    fill(folder, { 'module/lib.o': '' });
    repositoryOf({ x: '' }, { '.git/info/exclude': 'secret', secret: '' }, join(folder, 'nested'));
    vi.stubEnv('GIT_DIR', join(folder, '.git'));
    expect(await shipped(folder)).toEqual(['.gitmodules', 'module/.gitignore', 'module/lib.c', 'nested/x']);
  });

  it('ships the folders that are empty and not ignored', async () => {
    const folder = repositoryOf({ '.gitignore': '*.log\nbuild/' }, { 'logs/a.log': '', 'build/x': '' });
    for (const path of ['outputs/:best', 'outputs/build']) mkdirSync(join(folder, path), { recursive: true });
    expect(await shipped(folder, ['folder'])).toEqual(['logs', 'outputs', 'outputs/:best']);
  });

  it('ships a folder that is itself ignored by the other rules, and says so', async () => {
    const files = { 'out/.env': '', 'out/app': '', 'out/key.pem': '' };
    const folder = repositoryOf({ '.gitignore': '.env\nout/' }, files);
    git(folder, 'config', 'core.excludesFile', join(folderOf({ list: '*.pem' }), 'list'));
    expect(await shipped(join(folder, 'out'))).toEqual(['app']);
    expect(await shipped(join(fill(folder, { 'out/deep/.env': '', 'out/deep/x': '' }), 'out/deep'))).toEqual([
      'x',
    ]);
    expect(warnings[0]).toContain('git ignores');
  });

  it.each([
    [{ '.git/index': 'damaged' }, 'index'],
    [{ '.git/config': '[' }, 'bad config'],
  ])('refuses when git fails: %j', async (damage, said) => {
    await expect(shipped(repositoryOf({ a: '' }, damage))).rejects.toThrow(
      new RegExp(`git cannot say which files.*${said}`),
    );
  });
});

it('asks a repository below a folder that is in none', async () => {
  const folder = folderOf({ notes: '' });
  repositoryOf({ '.gitignore': '*.csv', 'a.csv': '' }, { 'b.csv': '' }, join(folder, 'project'));
  expect(await shipped(folder)).toEqual(['notes', 'project/.gitignore', 'project/a.csv']);
});

it.each([folderOf, repositoryOf])('ships every legal name (%#)', async (make) => {
  const latin1 = pathOfBytes(Buffer.from('caf\xe9', 'latin1'));
  const names = ['-rf', ':x', '@a', `${latin1}/${latin1}`, 'two\nlines', `${'é'.repeat(100)}\n`];
  expect(await shipped(make(Object.fromEntries(names.map((name) => [name, '']))))).toEqual(names);
});

it('leaves out what nested .gitignore files list, outside a repository', async () => {
  const folder = folderOf({
    '.gitignore': '\uFEFF*.log\r\nbuild/\r\n/top\r\n',
    'sub/.gitignore': '!keep.log\n!build/\n/local',
    ...Object.fromEntries(
      [
        '@a',
        'A.LOG',
        'a.log',
        'build/x',
        'local',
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

it('says so when everything is ignored', async () => {
  expect(await shipped(folderOf({ '.gitignore': '*', app: '' }))).toEqual([]);
  expect(warnings).toEqual([expect.stringContaining('starts in an empty folder')]);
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
