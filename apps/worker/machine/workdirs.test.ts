import { execFileSync } from 'node:child_process';
import { createHash, randomBytes } from 'node:crypto';
import {
  existsSync,
  mkdirSync,
  mkdtempSync,
  readdirSync,
  readFileSync,
  readlinkSync,
  rmSync,
  statSync,
  writeFileSync,
} from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { Readable } from 'node:stream';
import { buffer } from 'node:stream/consumers';
import { gzipSync } from 'node:zlib';
import { Header, type HeaderData } from 'tar';
import { afterEach, beforeEach, describe, expect, it, vi } from 'vitest';
import { readArchive, spellPath } from '#client/node';
import { BerthError, LIMITS } from '#contracts';
import { FolderReader } from './workdir/folder-reader.js';
import { Workdirs } from './workdirs.js';

const DAY_MS = 86_400_000;
const log = { info: vi.fn(), warn: vi.fn(), error: vi.fn() };
const never = new AbortController().signal;
const digestOf = (data) => createHash('sha256').update(data).digest('hex');

/** The cluster's side of the byte operations. */
class Store {
  files = new Map<string, Buffer>();
  launches = new Map();
  parts = new Map<string, Buffer[]>();
  reads = 0;
  maxBytes = 1e9;
  gate: Promise<unknown> | undefined;

  add(data) {
    this.files.set(digestOf(data), data);
    return digestOf(data);
  }

  bytes = async (name, { attempt, kind, part, digest }, { body } = {}) => {
    await this.gate;
    if (!this.launches.has(attempt)) throw new BerthError('unknown-attempt', `${attempt} is over`);
    if (name === 'results.limit') return { result: { maxBytes: this.maxBytes } };
    if (name === 'results.put')
      (this.parts.get(attempt) ?? this.parts.set(attempt, []).get(attempt))[part] = body;
    if (name === 'results.commit') expect(this.add(Buffer.concat(this.parts.get(attempt)))).toBe(digest);
    if (name !== 'file.read') return { result: {} };
    this.reads++;
    const file = this.files.get(this.launches.get(attempt)[kind]);
    return {
      result: { totalBytes: file.length },
      body: file.subarray(part * LIMITS.blobBytes, (part + 1) * LIMITS.blobBytes),
    };
  };
}

let dir, folder, store, workdirs;
const outside = join(tmpdir(), `berth-outside-${process.pid}`);

async function restart(journaled = [], keepMs = DAY_MS) {
  await workdirs?.close();
  workdirs = new Workdirs({ folder, log, journaled, bytes: store.bytes, keepMs });
}

beforeEach(async () => {
  dir = mkdtempSync(join(tmpdir(), 'berth-workdirs-'));
  folder = Object.fromEntries(['archives', 'work', 'workdirRecords'].map((name) => [name, join(dir, name)]));
  for (const path of [...Object.values(folder), outside]) mkdirSync(path);
  store = new Store();
  await restart();
});

afterEach(async () => {
  vi.useRealTimers();
  await workdirs.close();
  execFileSync('chmod', ['-R', 'u+rwx', dir]);
  for (const path of [dir, outside]) rmSync(path, { recursive: true });
});

const sh = (cwd, script) => execFileSync('sh', ['-ec', script], { cwd, encoding: 'utf8' });

/** Ships what a script makes. */
function ship(script = '') {
  const cwd = mkdtempSync(join(dir, 'source'));
  sh(cwd, `umask 022; ${script}`);
  return store.add(execFileSync('tar', ['-cz', '--mtime=2000-01-01', '.'], { cwd, maxBuffer: 1e7 }));
}

function launchOf(workdir, more = {}) {
  const launch = {
    attempt: `a${randomBytes(4).toString('hex')}`,
    workdir,
    fixedEnv: { BERTH_JOB_ID: 'j', BERTH_TASK_INDEX: '0' },
    ...more,
  };
  store.launches.set(launch.attempt, launch);
  return launch;
}

/** Runs a script as an attempt. */
async function run(workdir, script, more = {}, user = undefined) {
  const launch = launchOf(workdir, more);
  await workdirs.fetch(launch, new AbortController().signal);
  const path = await workdirs.unpack(launch, user);
  const { attempt } = launch;
  return { attempt, path, output: sh(path, script), collect: () => workdirs.collect(attempt, never) };
}

/** As `path`, `path/`, `path -> target` or `-path`. */
async function namesIn(results) {
  const names = [];
  for await (const { kind, path, target } of readArchive(
    Readable.from([store.files.get(results.stored.digest)]),
  ))
    names.push(
      spellPath({ file: path, folder: `${path}/`, link: `${path} -> ${target}`, deleted: `-${path}` }[kind]),
    );
  return names;
}

const emptied = () =>
  vi.waitFor(
    () => expect([folder.work, folder.workdirRecords].flatMap((each) => readdirSync(each))).toEqual([]),
    10_000,
  );
const keeping = (attempt) =>
  vi.waitFor(
    () =>
      expect(log.warn).toHaveBeenCalledWith(
        expect.objectContaining({ attempt }),
        expect.stringContaining('keeping'),
      ),
    10_000,
  );

describe('downloading', () => {
  it('is shared, and goes on when the attempt that began it is stopped', async () => {
    const workdir = ship('head -c 1500000 /dev/urandom > big');
    const [first, second, third] = [1, 2, 3].map(() => launchOf(workdir));
    let open;
    store.gate = new Promise((resolve) => (open = resolve));
    const stop = new AbortController();
    const [stopped, waiting] = [workdirs.fetch(first, stop.signal), workdirs.fetch(second, never)];
    await Promise.resolve();
    stop.abort();
    store.launches.delete(first.attempt);
    await expect(stopped).rejects.toThrow('stopped');
    open();
    await waiting;
    expect(statSync(join(await workdirs.unpack(second), 'big')).size).toBe(1_500_000);
    await workdirs.fetch(third, never);
    expect(store.reads).toBe(6);
  });

  it('keeps an archive for a minute after its last use', async () => {
    vi.useFakeTimers({ toFake: ['setTimeout', 'clearTimeout'] });
    await run(ship(), '');
    vi.advanceTimersByTime(59_000);
    expect(readdirSync(folder.archives)).toHaveLength(1);
    vi.advanceTimersByTime(1000);
    await vi.waitFor(() => expect(readdirSync(folder.archives)).toEqual([]));
  });

  it('refuses bytes that do not match, and asks again for the next attempt', async () => {
    const workdir = ship('touch a');
    const right = store.files.get(workdir);
    store.files.set(workdir, archive({ path: 'other' }));
    await expect(run(workdir, '')).rejects.toThrow(
      'cannot download the workdir: what arrived does not match',
    );
    store.files.set(workdir, right);
    expect((await run(workdir, 'ls')).output).toBe('a\n');
  });
});

describe('collecting', () => {
  const SHIPPED = 'echo 1 > a; echo 2 > b; mkdir d; echo 3 > d/c; ln -s a l';

  it.each([
    ['new files', 'mkdir -p o/empty; echo > o/.x; mkfifo pipe', ['o/', 'o/.x', 'o/empty/']],
    ['a copy that keeps size and time', 'cp -p a b', ['b']],
    ['a move', 'mv a b; mv d e', ['-a', '-d', 'b', 'e/', 'e/c']],
    ['a change of mode', 'chmod +x a; chmod 700 d', ['a', 'd/']],
    ['a change of kind', 'rm -r a d l; mkdir a; ln -s /etc d; echo > l', ['a/', 'd -> /etc', 'l']],
    ['odd names', `echo > "$(printf 'caf\\351\\nx')"`, ['caf\\xe9\\x0ax']],
  ])('finds %s, also after a restart', async (_, script, names) => {
    const attempt = await run(ship(SHIPPED), script);
    await restart([attempt.attempt]);
    expect(await namesIn(await attempt.collect())).toEqual(names);
  });

  it.each([
    ['a file that is only touched or rewritten', 'touch a; echo 2 > b'],
    ["Python's bytecode", 'mkdir d/__pycache__; echo > d/__pycache__/c.cpython-311.pyc'],
  ])('finds nothing in %s', async (_, script) => {
    const { attempt, collect } = await run(ship(SHIPPED), script);
    expect(await collect()).toBeUndefined();
    workdirs.discard(attempt);
    await emptied();
  });

  it.each([
    [['*.pt'], ['.h.pt', 'out/', 'out/deep/', 'out/deep/m.pt']],
    [['./*.pt'], ['.h.pt']],
    [
      ['out/deep/', 'd'],
      ['-d', 'out/', 'out/deep/', 'out/deep/m.pt'],
    ],
    [
      ['out', '!*.{pt,bin}'],
      ['out/', 'out/deep/', 'out/log'],
    ],
    [['!out', '!d'], ['.h.pt']],
    [['*.pyc'], ['__pycache__/', '__pycache__/x.pyc']],
  ])('narrows to %j', async (collect, names) => {
    const script =
      'rm -r d; mkdir -p out/deep __pycache__; touch .h.pt out/log out/deep/m.pt __pycache__/x.pyc';
    expect(await namesIn(await (await run(ship(SHIPPED), script, { collect })).collect())).toEqual(names);
  });

  it('takes a name with brackets for itself too', async () => {
    const names = ['a (1).png', 'b[0]'];
    const { collect } = await run(ship(), `touch '${names.join("' '")}' other`, { collect: names });
    expect(await namesIn(await collect())).toEqual(names);
  });

  it('carries many small files among large ones', async () => {
    const [workdir, describeAll] = [ship(), 'find . -type f | sort | xargs cksum'];
    const script = 'mkdir 2x; for n in $(seq 70); do seq $n > $n; seq $n > 2x/$n; done; seq 99999 > 3x';
    const first = await run(workdir, `${script}; ${describeAll}`);
    const { stored } = await first.collect();
    expect(stored.files).toBe(141);
    expect((await run(workdir, describeAll, { results: stored.digest })).output).toBe(first.output);
  });

  it('deletes the folder of a job that collects nothing', async () => {
    const { attempt, collect } = await run(ship(), 'echo > x', { collect: [] });
    expect(collect()).toBeUndefined();
    workdirs.discard(attempt);
    await emptied();
  });

  it('starts a later attempt from what the earlier left, and adds to it', async () => {
    const workdir = ship(SHIPPED);
    const describeAll =
      "find . -mindepth 1 -printf '%p %y %m %l\\n' | sort; stat -c %.3Y o o/big; cksum o/big b";
    const script =
      'rm -r a d l; ln -s /etc d; mkdir o l; head -c 1500000 /dev/urandom > o/big; chmod 751 o/big; echo 9 > b';
    const first = await run(
      workdir,
      `${script}; touch -d @1700000000.123 o/big; touch -d @1600000000 o; ${describeAll}`,
    );
    const { stored } = await first.collect();
    expect(stored).toMatchObject({ files: 3, bytes: 1_500_002 });
    const second = await run(workdir, `${describeAll}; echo > more; echo 2 > b`, { results: stored.digest });
    expect(second.output).toBe(first.output);
    expect(await namesIn(await second.collect())).toEqual(['-a', 'd -> /etc', 'l/', 'more', 'o/', 'o/big']);
  });

  it('says so when an attempt has deleted all that it started from', async () => {
    const workdir = ship();
    const { stored } = await (await run(workdir, 'echo > checkpoint')).collect();
    const results = await (await run(workdir, 'rm checkpoint', { results: stored.digest })).collect();
    expect(await namesIn(results)).toEqual([]);
  });

  it('gives a later worker the same answer, and then deletes the folder', async () => {
    const { attempt, collect } = await run(ship(), 'echo > x');
    const results = await collect();
    store.launches.clear();
    await restart([attempt]);
    expect(await collect()).toEqual(results);
    await restart();
    await emptied();
  });

  it('takes all of a folder that an earlier release unpacked', async () => {
    sh(folder.work, 'mkdir attempt-old partial-half; touch attempt-old/x partial-half/y');
    launchOf('', { attempt: 'old' });
    await restart(['old']);
    expect(await namesIn(await workdirs.collect('old', never))).toEqual(['x']);
    workdirs.discard('old');
    await emptied();
  });

  it('reports a folder that is gone as lost', async () => {
    expect(await (await run(ship(), 'rm -r "$PWD"')).collect()).toEqual({
      lost: 'the folder is gone from the node',
    });
  });

  it.each(['rm -r d; ln -s "$0" d', 'ln -sf "$0/c" d/c'])(
    'does not read through a link swapped in by %s',
    async (swap) => {
      writeFileSync(join(outside, 'c'), 'secret');
      const { path } = await run(ship(SHIPPED), '');
      const reader = await FolderReader.open(path);
      const found = { path: 'd/c', stat: statSync(join(path, 'd/c')) };
      execFileSync('sh', ['-ec', swap, outside], { cwd: path });
      await expect(buffer(reader.contentOf(found))).rejects.toThrow('d/c cannot be read');
      await reader.close();
    },
  );

  it.runIf(process.getuid() === 0)(
    "gives the task's user the folder, and reads no more than that user may",
    async () => {
      const user = { uid: 65534, gid: 65534 };
      const { output, collect } = await run(
        ship(SHIPPED),
        'find . ! -uid 65534; echo > private; chmod 600 private',
        {},
        user,
      );
      expect(output).toBe('');
      expect((await collect()).kept.cause).toBe("private cannot be read: the task's user may not read it");
    },
  );
});

describe('keeping a folder', () => {
  it.each([
    [
      'results over the limit',
      'mkdir .venv; head -c 2048 /dev/zero > .venv/x; touch y',
      {},
      "they are 2Ki, over the cluster's limit of 1Ki; the largest is .venv, with 2Ki",
    ],
    [
      'a path that is too long',
      'mkdir -p $(printf "%0200d/" $(seq 16))',
      {},
      'a path is longer than 3072 bytes',
    ],
    [
      'a glob that never ends',
      'touch $(printf %0200d 0)',
      { collect: [`${'*0'.repeat(12)}x`] },
      'take too long',
    ],
  ])('follows %s', async (_, script, more, cause) => {
    store.maxBytes = 1024;
    const { path, collect } = await run(ship(), script, more);
    const { kept } = await collect();
    expect(kept).toEqual({ path, forMs: DAY_MS, cause: expect.stringContaining(cause) });
    expect(kept.cause.length).toBeLessThanOrEqual(512);
  });

  it('lasts across restarts until its time is up', async () => {
    store.maxBytes = 0;
    const { attempt, path, collect } = await run(ship(), 'echo 1 > x');
    await collect();
    workdirs.discard(attempt);
    vi.useFakeTimers({ toFake: ['Date', 'setInterval', 'clearInterval'] });
    await restart();
    vi.advanceTimersByTime(DAY_MS - 120_000);
    await restart();
    expect(readFileSync(join(path, 'x'), 'utf8')).toBe('1\n');
    vi.advanceTimersByTime(240_000);
    await emptied();
  });

  it('follows an attempt that was given up, if it made anything', async () => {
    const workdir = ship('touch a');
    const [idle, busy] = [await run(workdir, ''), await run(workdir, 'echo > x')];
    for (const { attempt } of [idle, busy]) workdirs.discard(attempt);
    await keeping(busy.attempt);
    await vi.waitFor(() => expect(readdirSync(folder.work)).toEqual([`attempt-${busy.attempt}`]));
  });

  it('follows an attempt that was given up with its results stored, but its end not reported', async () => {
    const { attempt, collect } = await run(ship(), 'echo > x');
    await collect();
    workdirs.discard(attempt, false);
    await keeping(attempt);
  });

  it("hands it to the task's next attempt, unless newer results were stored", async () => {
    const workdir = ship('touch a');
    const newer = await (await run(workdir, 'touch newer')).collect();
    store.maxBytes = 0;
    const first = await run(workdir, 'echo 1 > checkpoint');
    await first.collect();
    workdirs.discard(first.attempt);
    await restart();
    expect((await run(workdir, 'ls', { results: newer.stored.digest })).output).toBe('a\nnewer\n');
    expect(
      (await run(workdir, 'ls', { fixedEnv: { BERTH_JOB_ID: 'j', BERTH_TASK_INDEX: '1' } })).output,
    ).toBe('a\n');
    store.maxBytes = 1024;
    const second = await run(workdir, 'cat checkpoint');
    expect(second.output).toBe('1\n');
    expect(existsSync(join(first.path, 'checkpoint'))).toBe(true);
    expect(await namesIn(await second.collect())).toEqual(['checkpoint']);
  });

  it('is a loss when the worker keeps nothing', async () => {
    await restart([], 0);
    store.maxBytes = 0;
    expect((await (await run(ship(), 'echo > x')).collect()).lost).toContain('over the cluster');
  });
});

const unpackBytes = async (data: Buffer) => (await run(store.add(data), '')).path;

function archive(...entries: HeaderData[]) {
  const blocks = entries.map((entry) => {
    const block = Buffer.alloc(512);
    new Header({ type: 'File', size: 0, mode: 0o644, mtime: new Date(0), ...entry }).encode(block);
    return block;
  });
  return gzipSync(Buffer.concat([...blocks, Buffer.alloc(1024)]));
}
const unpack = (...entries: HeaderData[]) => unpackBytes(archive(...entries));

describe('unpacking a workdir', () => {
  it('keeps links and the right to execute, and drops set-user-id', async () => {
    const path = await unpack(
      { path: 'bin/tool', mode: 0o4755 },
      { path: 'sub/near', type: 'SymbolicLink', linkpath: '../bin/tool' },
      { path: 'python', type: 'SymbolicLink', linkpath: '/usr/bin/python3' },
    );
    expect(statSync(join(path, 'sub/near')).mode & 0o7100).toBe(0o100);
    expect(readlinkSync(join(path, 'python'))).toBe('/usr/bin/python3');
  });

  it('takes an empty folder', async () => {
    expect(readdirSync(await unpack({ path: './', type: 'Directory', mode: 0o755 }))).toEqual([]);
  });

  it.each<[string, HeaderData[]]>([
    ['a path that climbs out', [{ path: '../../outside/x' }]],
    ['an absolute path', [{ path: join(outside, 'x') }]],
    ['a file behind a link', [{ path: 'l', type: 'SymbolicLink', linkpath: outside }, { path: 'l/x' }]],
    [
      'a link behind a link',
      [outside, 'x'].map((linkpath, depth) => ({
        path: depth ? 'l/x' : 'l',
        type: 'SymbolicLink',
        linkpath,
      })),
    ],
    ['a hard link to a file outside', [{ path: 'l', type: 'Link', linkpath: '../../archives/x' }]],
    ['a pipe', [{ path: 'p', type: 'FIFO' }]],
    ['more than the limit', [{ path: 'big', size: LIMITS.workdirUnpackedBytes + 1 }]],
    ['a file that is cut short', [{ path: 'cut', size: 100_000 }]],
  ])('refuses %s', async (_, entries) => {
    await expect(unpack(...entries)).rejects.toThrow('cannot unpack the workdir');
    expect(readdirSync(outside)).toEqual([]);
  });

  it.each([
    Buffer.from('not an archive'),
    gzipSync('x'.repeat(2000)),
    archive({ path: 'a' }).subarray(0, 40),
  ])('refuses what is not a whole archive', async (data) => {
    await expect(unpackBytes(data)).rejects.toThrow('cannot unpack the workdir');
  });
});
