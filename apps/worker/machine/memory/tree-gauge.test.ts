import { spawn, spawnSync } from 'node:child_process';
import { once } from 'node:events';
import { mkdtempSync, readFileSync, rmSync, writeFileSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { setTimeout as delay } from 'node:timers/promises';
import { describe, expect, it, onTestFinished, vi } from 'vitest';
import { descendantsOf, signalAll } from '../processes.js';
import { TreeGauge } from './tree-gauge.js';

const MIB = 2 ** 20;
const SIZE = 40 * MIB;
const NUMBERS = {
  x64: { memfd: 319, mmap: 9, madvise: 28, shmat: 30, tmpfile: 0o20200002 },
  arm64: { memfd: 279, mmap: 222, madvise: 233, shmat: 196, tmpfile: 0o20040002 },
};
const CALL = process.arch === 'arm64' ? NUMBERS.arm64 : NUMBERS.x64;
const HAS_PYTHON = spawnSync('python3', ['-c', 'import ctypes']).status === 0;
const [SHARED, PRIVATE, ANONYMOUS, POPULATE] = [1, 2, 0x20, 0x8000];

const HEAP = `vec($x, ${SIZE}, 8) = 1;`;
const MEMFD = `open F, '+<&=', syscall(${CALL.memfd}, $name = 'm', 0) or die $!;`;
const FILL = `syswrite F, 'x' x 65536 or die $! for 1 .. ${SIZE / 65536};`;
/** Four processes, of which the first goes on once the others have run `each`. */
const forks = (each = '') =>
  `for (1 .. 3) { pipe R, W; fork or do { ${each} close W; sleep }; close W; <R> }`;
const map = (flags: number, descriptor = 'fileno F', access = 3) =>
  `($at = syscall(${CALL.mmap}, 0, ${SIZE}, ${access}, ${flags | POPULATE}, ${descriptor}, 0)) != -1 or die $!;`;
/** The test takes a sample, and then the script goes on. */
const STEP = `syswrite STDOUT, "\\n"; <STDIN>;`;

function folderIn(parent: string): string {
  const folder = mkdtempSync(join(parent, 'berth-memory-'));
  onTestFinished(() => rmSync(folder, { recursive: true }));
  return folder;
}

function start(program: string, ...args: string[]) {
  const child = spawn(program, args, { stdio: ['pipe', 'pipe', 'inherit'], detached: true });
  const pid = child.pid!;
  onTestFinished(() => signalAll([-pid], 'SIGKILL'));
  const tree = () => [pid, ...descendantsOf([pid])];
  const gauge = new TreeGauge(tree);
  const mib = async () => (await gauge.read(0))! / MIB;
  return {
    pid,
    tree,
    mib,
    printed: () => once(child.stdout, 'data'),
    goOn: () => child.stdin.write('\n'),
  };
}

/** What the script needs at its last step, to the nearest 10 MiB. Each earlier step is sampled, and `between` run. */
async function needOf(script: string, between?: () => unknown): Promise<number> {
  const task = start('perl', '-e', script + STEP);
  for (let steps = script.split(STEP).length; ; steps--) {
    await task.printed();
    const mib = await task.mib();
    if (steps === 1) return Math.round(mib / 10) * 10;
    await between?.();
    task.goOn();
  }
}

it.each([
  ['a heap', HEAP, 40],
  ['a heap that forks share', HEAP + forks(), 40],
  ['a heap that each fork has copied', HEAP + forks('$x =~ tr/\\0/a/;'), 160],
  [
    'forks of forks that are alike',
    `pipe R, W; fork; fork; ${HEAP} close W; <R>; sleep if $$ != getpgrp;`,
    160,
  ],
  ['a memfd', MEMFD + FILL, 40],
  ['a memfd that four processes hold and map', MEMFD + FILL + forks(map(SHARED)), 40],
  ['a memfd that is mapped and closed', `${MEMFD + FILL + map(SHARED)} close F;`, 40],
  ['a memfd and a private copy of it', MEMFD + FILL + map(PRIVATE), 80],
  ['a sparse memfd', `${MEMFD + FILL} truncate F, ${100 * SIZE} or die $!;`, 40],
  ['a memfd that was closed', `${MEMFD + FILL + STEP} close F;`, 0],
  ['a shared anonymous mapping', map(SHARED | ANONYMOUS, '-1') + forks(), 40],
  ['an O_TMPFILE file', `sysopen F, '/dev/shm', ${CALL.tmpfile} or die $!; ${FILL}`, 40],
  ['pages given back', `${map(PRIVATE | ANONYMOUS, '-1')} syscall(${CALL.madvise}, $at, ${SIZE}, 8);`, 0],
])('counts %s', async (_, script, mib) => {
  expect(await needOf(script)).toBe(mib);
});

it('leaves out a file on disk that is mapped', async () => {
  const access = `open F, '<', '${process.execPath}' or die $!;`;
  expect(await needOf(access + map(SHARED, 'fileno F', 1))).toBe(0);
});

describe('a System V segment', () => {
  function segment(): number {
    const key = 1 + Math.floor(Math.random() * 2 ** 30);
    onTestFinished(() => void spawnSync('perl', ['-e', `shmctl shmget(${key}, 0, 0), 0, 0`]));
    return key;
  }
  const create = (key: number) =>
    `$id = shmget ${key}, ${SIZE}, 03600; shmwrite $id, 'x', $_ * ${MIB}, ${MIB} or die $! for 0 .. 39;`;
  const attach = (key: number) =>
    `$at = syscall(${CALL.shmat}, 0 + shmget(${key}, 0, 0), 0, 0); unpack 'P1', pack 'Q', $at + 4096 * $_ for 0 .. ${SIZE / 4096 - 1};`;

  it('counts once for the task that made it, attached or not', async () => {
    expect(await needOf(create(segment()))).toBe(40);
    const key = segment();
    expect(await needOf(create(key) + forks(attach(key)))).toBe(40);
  });

  it('does not count for a task that attaches it', async () => {
    const key = segment();
    expect(await needOf(STEP + attach(key), () => spawnSync('perl', ['-e', create(key)]))).toBe(0);
  });
});

describe('a file in /dev/shm', () => {
  const open = (file: string, mode = '+<') => `open F, '${mode}', '${file}' or die $!;`;
  const newFile = () => join(folderIn('/dev/shm'), 'file');
  const write = (file: string) => writeFileSync(file, Buffer.alloc(SIZE));

  it.each([
    ['writes', () => FILL, 40],
    ['maps', () => `truncate F, ${SIZE}; ${map(SHARED) + forks()}`, 40],
    ['deletes', (file: string) => `unlink '${file}'; ${FILL}`, 40],
    ['writes and closes', () => `${STEP + FILL} close F;`, 40],
    ['writes, closes and deletes', (file: string) => `${FILL + STEP} close F; unlink '${file}';`, 0],
  ])('that the task makes and %s', async (_, then, mib) => {
    const file = newFile();
    expect(await needOf(open(file, '+>') + then(file))).toBe(mib);
  });

  it.each([
    ['maps', (file: string) => open(file) + map(SHARED)],
    ['maps and deletes', (file: string) => `${open(file) + map(SHARED)} unlink '${file}';`],
  ])('that is older than the task, which %s it, does not count', async (_, use) => {
    const file = newFile();
    write(file);
    // Longer than the grain of the clocks that are compared.
    await delay(50);
    expect(await needOf(use(file))).toBe(0);
  });

  it.each([
    ['opens', (file: string) => open(file)],
    ['maps for reading', (file: string) => open(file, '<') + map(SHARED, 'fileno F', 1)],
  ])('that another has just made, and the task %s, does not count', async (_, use) => {
    const file = newFile();
    expect(await needOf(STEP + use(file), () => write(file))).toBe(0);
  });

  it('that the task makes and another fills does not count', async () => {
    const file = newFile();
    expect(await needOf(open(file, '>>') + STEP, () => write(file))).toBe(0);
  });
});

async function mostOf(task: ReturnType<typeof start>, samples: number): Promise<number> {
  let most = 0;
  for (let sample = 0; sample < samples; sample++) most = Math.max(most, await task.mib());
  return most;
}

it('never counts a page twice while forks come and go', async () => {
  const task = start(
    'perl',
    '-e',
    `${HEAP} syswrite STDOUT, "\\n"; while (1) { for $n (1 .. 4) { fork or do { select undef, undef, undef, $n / 500; $n % 2 ? exit : exec 'true' } } 1 while wait > 0 }`,
  );
  await task.printed();
  const most = await mostOf(task, 100);
  expect([most > 40, most < 48], `${most} MiB`).toEqual([true, true]);
});

describe.skipIf(!HAS_PYTHON)('with python3', () => {
  async function python(script: string, ...args: string[]) {
    const head = `import ctypes, os, subprocess, sys, threading, time\nlibc = ctypes.CDLL(None)\nheap = b'x' * ${SIZE}`;
    const task = start(
      'python3',
      '-c',
      `${head}\nprint(flush=True)\nsys.stdin.readline()\n${script}`,
      ...args,
    );
    await task.printed();
    const aloneMib = await task.mib();
    task.goOn();
    return { ...task, aloneMib };
  }
  const soon = (check: () => void) => vi.waitFor(check, { timeout: 30_000 });
  // Opening a FIFO holds the child between vfork and exec.
  const VFORK = `os.mkfifo(sys.argv[1]); os.posix_spawn('/bin/true', ['true'], {}, file_actions=[(os.POSIX_SPAWN_OPEN, 0, sys.argv[1], 0, 0)])`;
  const CLONE_VM = `stack = ctypes.create_string_buffer(65536); libc.clone(libc.pause, ctypes.byref(stack, 65520), 0x111, None); time.sleep(600)`;

  it.each([
    ['vfork', VFORK, 2],
    ['vfork in a fork', `os.fork() and time.sleep(600)\n${VFORK}`, 3],
    ['CLONE_VM', CLONE_VM, 2],
  ])('counts an address space shared by %s once, also while stopped', async (_, script, processes) => {
    const task = await python(script, join(folderIn(tmpdir()), 'fifo'));
    await soon(() => expect(task.tree()).toHaveLength(processes));
    expect(await task.mib()).toBeCloseTo(task.aloneMib, -1);
    signalAll(task.tree(), 'SIGSTOP');
    expect(await task.mib()).toBeCloseTo(task.aloneMib, -1);
  });

  it('never counts a page twice while four threads start subprocesses', async () => {
    const task = await python(
      `def spawn():\n  while True: subprocess.run(['true'])\nfor _ in range(4): threading.Thread(target=spawn).start()`,
    );
    expect(await mostOf(task, 200)).toBeCloseTo(task.aloneMib, -1);
  });

  it('counts a process whose main thread has exited', async () => {
    const task = await python(
      `os.write(os.memfd_create('m'), heap); threading.Thread(target=time.sleep, args=[600]).start(); libc.pthread_exit(None)`,
    );
    await soon(() => expect(readFileSync(`/proc/${task.pid}/status`, 'utf8')).toContain('zombie'));
    expect(await task.mib()).toBeCloseTo(task.aloneMib + 40, -1);
  });
});
