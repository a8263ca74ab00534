import { afterEach, beforeEach, describe, expect, it, vi } from 'vitest';
import { assigned, FakePorts } from './fake-ports.js';

const workdir = 'd'.repeat(64);
const results = { stored: { digest: 'e'.repeat(64), files: 1, bytes: 9 } };

let fake: FakePorts;
let hasLeft: boolean;
beforeEach(() => {
  vi.useFakeTimers();
  fake = new FakePorts();
  fake.welcome();
  fake.take();
  hasLeft = false;
  void fake.left.then(() => (hasLeft = true));
});
afterEach(() => vi.useRealTimers());

const pass = (ms = 1) => vi.advanceTimersByTimeAsync(ms);
const of = (attempt: string) => fake.processes.get(attempt)!;
const exit = (attempt: string) => of(attempt).ended({ reason: 'EXITED', exitCode: 0 });
const store = () => fake.appends.shift()!.resolve({ deferred: [] });
const reported = () => fake.reports().map(({ attempt, kind }) => `${attempt} ${kind}`);

function printAndExit(attempt: string) {
  fake.change([assigned(attempt)]);
  of(attempt).write(5);
  exit(attempt);
}

async function startInFolder(attempt: string) {
  fake.change([assigned(attempt, { workdir })]);
  fake.fetches.get(attempt)!.resolve();
  await pass();
  fake.take();
}

function restart() {
  vi.clearAllTimers();
  const { journal, folders } = fake;
  fake = new FakePorts(journal);
  for (const attempt of folders) fake.folders.add(attempt);
}

describe('an attempt whose processes are gone', () => {
  it('costs no release if its output is soon stored', async () => {
    printAndExit('a');
    await pass(20);
    store();
    await pass(100);
    expect(reported()).toEqual(['a ended']);
  });

  it('is otherwise released, holds nothing, and ends once all is stored', async () => {
    const desired = ['a', 'b', 'c', 'd'].map((id) => assigned(id));
    printAndExit('a');
    await pass(26);
    fake.change(desired);
    await pass(100);
    expect([reported(), fake.launches.length, fake.take('view').at(-1)!.holding]).toEqual([
      ['a released'],
      4,
      3,
    ]);
    fake.socket!.closed();
    await pass(50);
    fake.welcome(...desired);
    await pass();
    expect([fake.take('hello')[0]!.finished, reported()]).toEqual([['a'], ['a released']]);
    store();
    await pass();
    expect(reported()).toEqual(['a ended']);
  });

  it('waits for its release while 16 others upload', async () => {
    for (let index = 0; index < 18; index++) {
      printAndExit(`a${index}`);
      await pass(26);
    }
    expect(reported()).toEqual(Array.from({ length: 16 }, (_, index) => `a${index} released`));
    store();
    await pass();
    expect(reported()).toEqual(['a0 ended', 'a16 released']);
    fake.change([], ['a1']);
    await pass();
    expect(reported()).toEqual(['a17 released']);
  });
});

describe('results', () => {
  it.each(['EXITED', 'STOPPED', 'TIMEOUT', 'OOM', 'LOST'] as const)(
    'are in the report of one that ends as %s, whatever stop is repeated',
    async (reason) => {
      await startInFolder('a');
      of('a').ended({ reason });
      fake.change([assigned('a', { workdir, phase: 'stop' })]);
      await pass(26);
      fake.collections.get('a')!.resolve(results);
      await pass();
      expect(fake.reports()).toMatchObject([{ kind: 'released' }, { reason, results }]);
      fake.change([], ['a']);
      expect([fake.folders.size, fake.unreported]).toEqual([0, []]);
    },
  );

  it('are said to be lost if collecting them fails', async () => {
    await startInFolder('a');
    exit('a');
    fake.collections.get('a')!.reject(new Error('the disk is gone'));
    await pass();
    expect(fake.reports()).toMatchObject([{ exitCode: 0, results: { lost: 'the disk is gone' } }]);
  });

  it('are collected by the next worker, once the cluster has listed the attempt', async () => {
    await startInFolder('a');
    exit('a');
    restart();
    await pass(100);
    expect(fake.collections.size).toBe(0);
    fake.welcome(assigned('a', { workdir }));
    fake.collections.get('a')!.resolve(results);
    await pass();
    expect(fake.reports()).toMatchObject([{ exitCode: 0, results }]);
  });

  it('are not collected twice', async () => {
    await startInFolder('a');
    of('a').write(5);
    exit('a');
    fake.collections.get('a')!.resolve(results);
    await pass();
    restart();
    fake.welcome(assigned('a', { workdir }));
    await pass();
    expect(fake.collections.size).toBe(0);
    expect(fake.reports()).toMatchObject([{ exitCode: 0, results }]);
  });

  it('are given up with an attempt that is removed', async () => {
    for (const attempt of ['running', 'uploading']) await startInFolder(attempt);
    exit('uploading');
    fake.change([], ['running', 'uploading']);
    exit('running');
    await pass(100);
    expect([...fake.collections].map(([id, { signal }]) => [id, signal!.aborted])).toEqual([
      ['uploading', true],
    ]);
    expect([fake.reports(), fake.journal.entries(), fake.folders.size]).toEqual([[], [], 0]);
    expect(fake.unreported).toEqual(['uploading', 'running']);
  });
});

describe('a worker that shuts down', () => {
  /** With a gateway that keeps answering. */
  async function passConnected(seconds: number, each = () => undefined as unknown) {
    for (let second = 0; second < seconds; second++) {
      fake.say({ type: 'heard' });
      each();
      await pass(1000);
    }
  }

  it('delivers output while it moves, and then leaves the rest to its next start, without a goodbye', async () => {
    fake.change([assigned('a')]);
    of('a').write(...Array<number>(1000).fill(1));
    exit('a');
    fake.worker.drain('shutdown');
    for (let round = 0; round < 3; round++) {
      await passConnected(29);
      store();
    }
    await passConnected(29);
    expect(hasLeft).toBe(false);
    await passConnected(2);
    expect([hasLeft, fake.take('goodbye'), fake.appends[0]!.signal!.aborted]).toEqual([true, [], true]);
    expect([fake.journal.entries().length, fake.processes.size]).toEqual([1, 1]);
  });

  it('stores a checkpoint past its deadline while that moves', async () => {
    await startInFolder('a');
    fake.worker.drain('shutdown', 4000);
    await passConnected(4);
    of('a').ended({ reason: 'STOPPED' });
    const { progressed, signal } = fake.collections.get('a')!;
    await passConnected(60, progressed);
    expect(hasLeft).toBe(false);
    await passConnected(1);
    expect([hasLeft, signal!.aborted]).toEqual([true, true]);
    expect(fake.journal.entries().map(({ ended }) => ended!.results)).toEqual([undefined]);
  });

  it("keeps a quarter of a preemption's notice for results, and says goodbye in any case", async () => {
    await startInFolder('a');
    fake.change([assigned('plain')]);
    fake.worker.drain('preemption', 24_000);
    const leftMs = ['a', 'plain'].map((id) => of(id).stops[0]!.killAtMs - performance.now());
    expect(leftMs).toEqual([18_000, 24_000]);
    for (const attempt of ['a', 'plain']) exit(attempt);
    await passConnected(26);
    expect([hasLeft, fake.take('goodbye').length]).toEqual([true, 1]);
  });

  it('leaves within 4 s of being told to stop now', async () => {
    await startInFolder('a');
    fake.worker.drain('shutdown', 1000);
    exit('a');
    fake.worker.stop();
    await passConnected(4, fake.collections.get('a')!.progressed);
    expect(hasLeft).toBe(true);
  });
});
