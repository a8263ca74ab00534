// The keeper on its own: what goes into a task and what comes out.
import { execFileSync } from 'node:child_process';
import fs from 'node:fs';
import { describe, expect, it } from 'vitest';
import { stateOf, until, uptimeMs } from './mock-gateway.js';
import {
  at,
  busyKeeper,
  dir,
  type Fields,
  gate,
  isRoot,
  isRunning,
  KILL,
  NOBODY,
  openGate,
  recordsOf,
  releaseSegments,
  segmentsOf,
  sh,
  spooled,
  type SpoolRecord,
  startKeeper,
  TERMINATE,
  textOf,
  useKeepers,
  type Worker,
} from './mock-worker.js';

useKeepers();

const SMALL = { chunkBytes: 4096, segmentBytes: 20_000, backlogBytes: 60_000 };
const AS_USER: Fields = isRoot ? { uid: NOBODY, groups: [NOBODY] } : {};
const seq = (last: number) => Array.from({ length: last }, (_, index) => `${index + 1}\n`).join('');
const bash = (line: string) => ['bash', '-c', line];
const read = (name: string) => fs.readFileSync(at(name), 'utf8');
const hasEnded = (worker: Worker) => worker.heard.some(({ kind }) => kind === 'ended');

/** Its files then take no more than this, as on a disk that is full. */
const limitFiles = (pid: unknown, bytes: number | 'unlimited') =>
  execFileSync('prlimit', [`--pid=${Number(pid)}`, `--fsize=${bytes}:`]);

/** Releases segments until the task has ended, and gives all its records. */
async function upload(worker: Worker) {
  const records: SpoolRecord[] = [];
  await until(() => records.push(...releaseSegments('a1')) >= 0 && hasEnded(worker));
  return [...records, ...recordsOf('a1')];
}

describe('the spool', () => {
  it('has every byte of both streams, in numbered records with their offsets and times', async () => {
    const { worker } = startKeeper(SMALL);
    const beganAtMs = Date.now();
    const records = await upload(worker.hello().run('a1', sh('seq 50000 & seq 40000 >&2; wait')));
    expect(textOf(records)).toEqual({ stdout: seq(50_000), stderr: seq(40_000) });
    const offsets = [0, 0, 0];
    for (const [position, { stream = 0, index, offset, atMs, text }] of records.entries()) {
      expect([index, offset]).toEqual([position, offsets[stream]]);
      expect([atMs >= beganAtMs && atMs <= Date.now(), text.length <= 4096]).toEqual([true, true]);
      offsets[stream] = offset + text.length;
    }
    const outputBytes = seq(50_000).length + seq(40_000).length;
    expect(await worker.next('ended')).toMatchObject({ outputBytes, unstoredBytes: 0 });
  });

  it('blocks a task that is too far ahead, and still times it out', async () => {
    const { worker } = startKeeper(SMALL);
    worker.hello().run('a1', ['yes'], { timeoutMs: 300 });
    const { outputBytes, ...result } = await worker.next('ended');
    expect(result).toMatchObject({ stoppedFor: 'TIMEOUT', unstoredBytes: 0 });
    expect(outputBytes).toBeLessThan(200_000);
    expect(spooled('a1').stdout).toHaveLength(Number(outputBytes));
  });

  it('gets all of a pipe that the task has enlarged', async () => {
    const { worker } = startKeeper(SMALL);
    worker.hello().run('a1', ['perl', '-e', 'fcntl STDOUT, 1031, 2**20 or die; print "x" x 1e6']);
    expect(await worker.next('ended')).toMatchObject({ status: 0, outputBytes: 1e6 });
    expect(spooled('a1').stdout).toHaveLength(1e6);
  });

  it('writes again a segment that was deleted, but not one that was released', async () => {
    const keeper = await busyKeeper(`seq 5000; ${gate('go')}; seq 5000; sleep 600`, {}, SMALL);
    await until(() => spooled('a1').stdout.endsWith('5000\n'));
    const released = releaseSegments('a1');
    openGate('go');
    const whole = `up\n${seq(5000)}${seq(5000)}`;
    await until(() => textOf([...released, ...recordsOf('a1')]).stdout === whole);
    const kept = recordsOf('a1');
    for (const name of segmentsOf('a1')) fs.rmSync(at(name));
    keeper.worker.socket.destroy();
    await keeper.reconnect().hello().next('output');
    expect([released.length > 0, recordsOf('a1')]).toEqual([true, kept]);
  });
});

describe('on a full disk', () => {
  it('a task waits for the room that the worker frees, and nothing is lost', async () => {
    const { worker, child } = startKeeper();
    limitFiles(child.pid, 3000);
    const records = await upload(worker.hello().run('a1', ['seq', '4000']));
    expect(textOf(records).stdout).toBe(seq(4000));
    expect(await worker.next('ended')).toMatchObject({ status: 0, unstoredBytes: 0 });
  });

  it('with no room to free a task goes on, and the gap shows', async () => {
    const { worker, child } = startKeeper();
    limitFiles(child.pid, 0);
    worker.hello().run('a1', sh(`echo lost; ${gate('go')}; echo kept`));
    await worker.next('log');
    await worker.next('output');
    limitFiles(child.pid, 'unlimited');
    openGate('go');
    expect(await worker.next('ended')).toMatchObject({ status: 0, outputBytes: 10, unstoredBytes: 5 });
    expect(recordsOf('a1')).toMatchObject([{ index: 0, offset: 5, text: 'kept\n' }]);
  });

  it('a kill ends the wait, and the loss is told', async () => {
    const { worker, child } = startKeeper();
    limitFiles(child.pid, 100);
    await worker.hello().run('a1', ['seq', '1000']).next('log');
    const result = await worker.send(KILL).next('ended');
    expect(result.unstoredBytes).toBeGreaterThan(0);
    expect(Number(result.unstoredBytes) + spooled('a1').stdout.length).toBe(seq(1000).length);
  });
});

describe('what a leader leaves running', () => {
  it('may finish writing, also if only to a file', async () => {
    const { worker } = startKeeper();
    const late = (to: string) => `{ while kill -0 $$; do sleep 0.02; done 2>/dev/null; cat ${to}; }`;
    const line = `exec 3> >(exec >/dev/null 2>&1; ${late(`>${at('log')}`)}) > >(${late('')}); echo last; echo too >&3`;
    expect(await worker.hello().run('a1', bash(line)).next('ended')).toMatchObject({ status: 0 });
    expect([spooled('a1').stdout, read('log')]).toEqual(['last\n', 'too\n']);
  });

  it('has its time however long its output is held up, and is then killed', async () => {
    const { worker } = startKeeper(SMALL);
    worker.hello().run('a1', sh('{ seq 50000; exec sleep 600; } & exit 3'));
    const { pid } = await worker.next('started');
    await until(() => !isRunning(pid) && segmentsOf('a1').length > 3);
    const heldAtMs = uptimeMs();
    await until(() => uptimeMs() > heldAtMs + 2200);
    expect(textOf(await upload(worker)).stdout).toBe(seq(50_000));
    expect(await worker.next('ended')).toMatchObject({ status: 3 << 8, abandoned: false });
  });

  it('does not make a timeout of a task that was done in time', async () => {
    const { worker } = startKeeper();
    worker.hello().run('a1', sh('sleep 600 &'), { timeoutMs: 1000, graceMs: 600_000 });
    const result = await worker.next('ended');
    expect([result.status, result.stoppedFor]).toEqual([0, undefined]);
  });

  it('is not waited for if it is a daemon', async () => {
    const { worker } = startKeeper();
    const result = await worker
      .hello()
      .run('a1', sh('setsid sleep 600 >/dev/null 2>&1 & echo $!'))
      .next('ended');
    expect([Number(result.ranMs) < 2000, isRunning(spooled('a1').stdout)]).toEqual([true, false]);
  });
});

describe('output files', () => {
  const files = (stdoutFile: string, stderrFile = stdoutFile) => ({ cwd: dir, stdoutFile, stderrFile });

  it('get both streams too, in new folders, and are appended to', async () => {
    const { worker } = startKeeper();
    const command = sh('seq 200000; echo err >&2');
    await worker
      .hello()
      .run('a1', command, files('a/b/out', at('c/err')))
      .next('ended');
    const result = await worker.run('a2', sh('echo again >&2'), files('c/err')).next('ended');
    expect([read('a/b/out'), read('c/err'), result.unwritten]).toEqual([
      seq(200_000),
      'err\nagain\n',
      undefined,
    ]);
    expect(spooled('a1')).toEqual({ stdout: seq(200_000), stderr: 'err\n' });
  });

  it.runIf(isRoot)("are opened as the task's user, or else the task does not run", async () => {
    fs.writeFileSync(at('private'), '');
    fs.mkdirSync(at('open'));
    fs.chownSync(at('open'), NOBODY, NOBODY);
    fs.symlinkSync(at('private'), at('open/link'));
    const { worker } = startKeeper();
    worker.hello().run('a1', ['touch', 'open/ran'], { ...AS_USER, ...files('open/out', 'open/link') });
    expect(await worker.next('failed')).toEqual({
      kind: 'failed',
      step: 'output',
      errno: 13,
      path: 'open/link',
    });
    expect([fs.statSync(at('open/out')).uid, fs.existsSync(at('open/ran'))]).toEqual([NOBODY, false]);
  });

  it('that are never read block the task, but not its timeout', async () => {
    execFileSync('mkfifo', [at('fifo')]);
    const { worker } = startKeeper();
    expect(await worker.hello().run('a1', ['yes'], files('fifo')).next('failed')).toMatchObject({ errno: 6 });
    const reader = fs.openSync(at('fifo'), fs.constants.O_RDONLY | fs.constants.O_NONBLOCK);
    const result = await worker.run('a2', ['yes'], { ...files('fifo'), timeoutMs: 500 }).next('ended');
    fs.closeSync(reader);
    expect(result).toMatchObject({ stoppedFor: 'TIMEOUT', unwritten: { path: 'fifo', errno: 0 } });
    expect(spooled('a2').stdout).toHaveLength(Number(result.outputBytes));
    expect(result.outputBytes).toBeLessThan(2 ** 21);
  });
});

describe('standard input', () => {
  const input = (offset: number, data: string, fields: Fields = {}) => ({
    kind: 'input',
    offset,
    data,
    ...fields,
  });

  it('arrives once and in order, whichever worker sends what', async () => {
    const keeper = startKeeper();
    const { worker } = keeper;
    worker.hello().run('a1', sh(`${gate('go')}; cat /dev/stdin`), { stdin: 1, ...AS_USER });
    expect(await worker.next('input')).toMatchObject({ offset: 0 });
    worker.send(input(0, 'abc')).socket.destroySoon();
    const next = keeper.reconnect().hello();
    expect(await next.next('input')).toMatchObject({ offset: 3 });
    expect(await next.send(input(9, 'late', { end: 1 })).next('input')).toMatchObject({ offset: 3 });
    expect(await next.send(input(1, 'bcde', { end: 1 })).next('input')).toEqual({ kind: 'input' });
    openGate('go');
    await next.next('ended');
    expect(spooled('a1')).toEqual({ stdout: 'abcde', stderr: '' });
  });

  it('is not asked for while it lies unread, nor once the task has closed it', async () => {
    const { worker } = await busyKeeper(`${gate('go')}; exec <&-; sleep 600`, { stdin: 1 });
    await worker.next('input');
    worker.send(input(0, 'x'.repeat(2e6)));
    await worker.send({ kind: 'unknown' }).next('log');
    openGate('go');
    expect(await worker.next('input')).toEqual({ kind: 'input' });
  });
});

describe('a terminal', () => {
  it("is the task's own, and all that is printed on it is standard output", async () => {
    const { worker } = startKeeper();
    const line = 'stty size >$(tty); echo err >&2; echo tty >/dev/tty; seq 20000';
    await worker
      .hello()
      .run('a1', sh(line), { pty: [100, 30], ...AS_USER })
      .next('ended');
    const stdout = `30 100\nerr\ntty\n${seq(20_000)}`.replaceAll('\n', '\r\n');
    expect(spooled('a1')).toEqual({ stdout, stderr: '' });
  });

  it('is not hung up on a program that is saving its work', async () => {
    const line = `trap 'sleep 0.3; echo saved; exit 5' TERM; echo ready; while :; do sleep 0.02; done 2>&-`;
    const { worker } = await busyKeeper(line, { pty: [80, 24] });
    await until(() => spooled('a1').stdout.includes('ready'));
    expect(await worker.send(TERMINATE).next('ended')).toMatchObject({ status: 5 << 8 });
  });
});

describe('relays', () => {
  it('are refused with the cause', async () => {
    const keeper = await busyKeeper('sleep 600');
    expect(await keeper.relay('terminal')).toBe('the task has no terminal');
    expect(await keeper.relay('shell')).toBe('relay: expected exec or terminal');
    expect(await keeper.relay('exec', 'a0')).toBe('the task has ended');
    for (let count = 0; count < 512; count++) expect(await keeper.relay('exec')).toBe('');
    expect(await keeper.relay('exec')).toMatch(/has 512 commands and terminals attached/);
    expect(await keeper.worker.send(TERMINATE).next('ended')).toMatchObject({ status: 15 });
  });

  it("join the task under any worker, hold nothing of the keeper's, and are paused with the task", async () => {
    const keeper = await busyKeeper('exec sleep 600', {
      leaseEndsAtMs: uptimeMs() + 2000,
      cgroup: dir,
      ...AS_USER,
    });
    keeper.worker.socket.destroy();
    const worker = keeper.reconnect().hello();
    expect(await keeper.relay('exec')).toBe('');
    const relay = read('cgroup.procs');
    expect(Number(relay)).not.toBe(keeper.leader);
    const held = fs
      .readdirSync(`/proc/${relay}/fd`)
      .map((name) => fs.readlinkSync(`/proc/${relay}/fd/${name}`));
    expect(held.filter((each) => each !== '/dev/null')).toEqual([expect.stringMatching(/^socket:/)]);
    await worker.next('enforced');
    await until(() => stateOf(relay) === 'T');
    expect(await keeper.relay('exec')).toMatch(/^the task is paused/);
    await worker.send(KILL).next('ended');
    expect(isRunning(relay)).toBe(false);
  });
});
