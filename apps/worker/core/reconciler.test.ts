import { afterEach, beforeEach, describe, expect, it, vi } from 'vitest';
import { KEEPALIVE_MS } from '#contracts';
import { assigned, FakePorts } from './fake-ports.js';

let fake: FakePorts;
beforeEach(() => {
  vi.useFakeTimers();
  fake = new FakePorts();
  fake.welcome();
  fake.take();
});
afterEach(() => vi.useRealTimers());

const pass = (ms = 0) => vi.advanceTimersByTimeAsync(ms);
const of = (attempt: string) => fake.processes.get(attempt)!;
const exit = (attempt: string) => of(attempt).ended({ reason: 'EXITED', exitCode: 0 });
const started = () => fake.launches.map(({ attempt }) => attempt);
const gpu = (gpuIndex: number) => ({
  claim: 'c',
  request: 'r',
  driver: 'd',
  pool: 'p',
  device: `g${gpuIndex}`,
  gpuIndex,
});

async function reconnect(...desired: Parameters<FakePorts['welcome']>) {
  fake.socket!.closed();
  await pass(50);
  fake.welcome(...desired);
  await pass(50);
}

describe('an attempt', () => {
  it('that is short costs one report, which shares a message with others', async () => {
    fake.change([assigned('a'), assigned('b')]);
    for (const attempt of ['a', 'b']) of(attempt).started();
    for (const attempt of ['a', 'b']) exit(attempt);
    await pass(50);
    expect(fake.take('reports')).toMatchObject([{ reports: [{ kind: 'ended' }, { kind: 'ended' }] }]);
  });

  it('is reported on every connection until it is removed, and is never started again', async () => {
    fake.change([assigned('a')]);
    exit('a');
    await reconnect(assigned('a'));
    expect(fake.take('hello')).toMatchObject([{ active: [], finished: ['a'] }]);
    expect(fake.reports()).toMatchObject([{ attempt: 'a', exitCode: 0 }]);
    fake.change([], ['a']);
    expect([fake.journal.entries(), fake.processes.size]).toEqual([[], 0]);
    await reconnect(assigned('a'));
    expect([fake.reports(), started()]).toMatchObject([[{ reason: 'LOST' }], ['a']]);
  });

  it('is declined past the task limit, for load, and when the journal cannot be written', async () => {
    vi.spyOn(fake.journal, 'put').mockReturnValueOnce(false);
    const large = assigned('large', { resources: { cpuMillis: 0, memoryBytes: 2 ** 40 } });
    fake.change([assigned('unwritten'), large, ...['a', 'b', 'c', 'd'].map((id) => assigned(id))]);
    await pass();
    expect(started()).toEqual(['a', 'b', 'c']);
    expect(fake.reports()).toMatchObject([
      { attempt: 'unwritten', kind: 'declined', idle: true },
      { attempt: 'large', reason: 'load', idle: true, neededBytes: 2 ** 40, freeBytes: fake.freeBytes },
      { attempt: 'd', reason: 'task-limit', idle: false },
    ]);
  });

  it('is declined before its gang is cleared when the journal cannot be written', async () => {
    vi.spyOn(fake.journal, 'put').mockReturnValueOnce(false);
    fake.change(['a', 'b'].map((id) => assigned(id, { gang: true, phase: 'admit', task: 1 })));
    await pass();
    expect(fake.reports()).toMatchObject([
      { attempt: 'a', kind: 'declined' },
      { attempt: 'b', kind: 'admitted' },
    ]);
    expect(fake.journal.entries()).toEqual([]);
  });

  it('is reported with the time that it ran, whatever the wall clock did', async () => {
    fake.change([assigned('a', { timeoutMs: 3000 })]);
    const startedAtMs = Date.now();
    vi.setSystemTime(startedAtMs + 30 * 86_400_000);
    of('a').ended({ reason: 'TIMEOUT', ranMs: 3500, pausedMs: 400 });
    await pass();
    expect(fake.reports().at(-1)).toMatchObject({
      ...{ reason: 'TIMEOUT', message: 'ran past its timeout of 3s' },
      ...{ startedAtMs, endedAtMs: startedAtMs + 3500, pausedMs: 400 },
    });
  });

  it('that is first heard of as stopping never starts', async () => {
    fake.change([assigned('a', { phase: 'stop' })]);
    await pass();
    expect([fake.reports(), started()]).toEqual([[{ kind: 'ended', attempt: 'a', reason: 'STOPPED' }], []]);
  });

  it('of a gang waits to be cleared, and task 0 offers a port', async () => {
    const member = (task: number) =>
      assigned(`m${task}`, { phase: 'admit', gang: true, task, tasks: 2, devices: [gpu(3), gpu(1)] });
    fake.change([member(0), member(1)]);
    await pass();
    expect(fake.reports()).toEqual([
      { kind: 'admitted', attempt: 'm1' },
      { kind: 'admitted', attempt: 'm0', port: 4242 },
    ]);
    expect(started()).toEqual([]);
    fake.change([{ ...member(1), phase: 'run', leader: { address: 'h', port: 4242 } }]);
    expect(fake.launches[0]!.fixedEnv).toMatchObject({
      ...{
        BERTH_RANK: '1',
        BERTH_GANG_SIZE: '2',
        PET_NODE_RANK: '1',
        PET_NNODES: '2',
        PET_NPROC_PER_NODE: '2',
      },
      ...{ PET_MASTER_ADDR: 'h', PET_MASTER_PORT: '4242', CUDA_VISIBLE_DEVICES: '1,3' },
    });
  });
});

describe('what the ledger has given up', () => {
  it('is killed, and keeps its devices from new work until it is gone', async () => {
    fake.change([assigned('old', { devices: [gpu(0)] })]);
    await reconnect(assigned('new', { devices: [gpu(0)] }), assigned('plain'));
    expect(of('old').stops[0]!.killAtMs).toBeLessThanOrEqual(performance.now());
    expect(started()).toEqual(['old', 'plain']);
    exit('old');
    expect(started()).toEqual(['old', 'plain', 'new']);
  });

  it('is gone before the hello that follows a purge', () => {
    fake.change([assigned('a')]);
    fake.say({ type: 'purge', attempts: ['a'] });
    expect(fake.take('hello')).toEqual([]);
    exit('a');
    expect(fake.take('hello')).toMatchObject([{ active: [], finished: [], generation: 2 }]);
  });
});

describe('a restarted worker', () => {
  it('reports results, adopts processes, and starts nothing again', async () => {
    const desired = [assigned('done'), assigned('slow', { timeoutMs: 3000 })];
    fake.change(desired);
    exit('done');
    vi.clearAllTimers();
    await pass(2000);
    fake = new FakePorts(fake.journal);
    of('slow').started();
    fake.welcome(...desired);
    await pass(1000);
    expect(fake.take('hello')).toMatchObject([{ active: ['slow'], finished: ['done'] }]);
    expect(fake.reports()).toMatchObject([
      { attempt: 'done', exitCode: 0 },
      { attempt: 'slow', kind: 'started' },
    ]);
    expect([started(), of('slow').stops]).toEqual([[], []]);
  });

  it('whose journal is incomplete starts nothing of its first welcome, nor of what follows that in pages', async () => {
    fake.journal.incomplete = true;
    const welcome = { type: 'welcome', connection: 'c', position: 1 } as const;
    fake.say({ ...welcome, attempts: [assigned('a')], later: ['b', 'removed'] });
    fake.change([assigned('new'), assigned('b')]);
    expect(fake.journal.incomplete).toBe(true);
    fake.change([], ['removed']);
    await pass();
    expect(fake.reports()).toMatchObject(['a', 'b'].map((attempt) => ({ attempt, reason: 'LOST' })));
    expect([started(), fake.journal.incomplete]).toEqual([['new'], false]);
  });
});

describe('output', () => {
  const indexes = () => fake.take('log').map(({ index }) => index);

  it('goes a window at a time, again if unacknowledged, and all before the end is reported', async () => {
    fake.change([assigned('a')]);
    of('a').unread.push(...Array(10).fill({ stream: 'stdout', data: 'eA==' }));
    exit('a');
    expect(indexes()).toEqual([0, 1, 2, 3, 4, 5, 6, 7]);
    fake.say({ type: 'logged', attempt: 'a', index: 6 });
    expect(indexes()).toEqual([8, 9]);
    await reconnect(assigned('a'));
    expect(indexes()).toEqual([7, 8, 9]);
    await pass(2 * KEEPALIVE_MS);
    expect(indexes()).toEqual([7, 8, 9]);
    expect([fake.reports(), fake.take('view').at(-1)!.holding]).toEqual([[], 1]);
    fake.say({ type: 'logged', attempt: 'a', index: 9 });
    await pass();
    expect(fake.reports()).toMatchObject([{ kind: 'ended' }]);
  });

  it('that floods does not hold back the output of another task', () => {
    fake.change([assigned('flood'), assigned('quiet')]);
    for (const [attempt, count] of [
      ['flood', 1000],
      ['quiet', 1],
    ] as const) {
      of(attempt).unread.push(...Array(count).fill({ stream: 'stdout', data: 'eA==' }));
      of(attempt).output();
    }
    expect(fake.take('log').map(({ attempt }) => attempt)).toEqual([...Array(8).fill('flood'), 'quiet']);
  });
});

describe('a workdir', () => {
  it('is fetched once for all its attempts, across a lost connection, and dropped when unused', async () => {
    const digest = 'd'.repeat(64);
    const desired = ['a', 'b'].map((id) => assigned(id, { workdir: digest }));
    const part = { type: 'fetched', attempt: 'a', digest, data: 'eA==', totalBytes: 2 } as const;
    fake.change(desired);
    await pass();
    expect(fake.reports()).toMatchObject([{ kind: 'admitted' }, { kind: 'admitted' }]);
    for (let repeats = 0; repeats < 2; repeats++) fake.say({ ...part, offset: 0 });
    await reconnect(...desired);
    expect([fake.take('fetch').map(({ offset }) => offset), started()]).toEqual([[0, 1, 1], []]);
    fake.say({ ...part, offset: 1 });
    expect(started()).toEqual(['a', 'b']);
    started().forEach(exit);
    await pass(60_000);
    expect(fake.archiveBytes.size).toBe(0);
  });
});
