import { afterEach, beforeEach, describe, expect, it, vi } from 'vitest';
import { KEEPALIVE_MS } from '#contracts';
import { assigned, FakePorts } from './fake-ports.js';

let fake: FakePorts;
beforeEach(() => {
  vi.useFakeTimers();
  fake = new FakePorts();
});
afterEach(() => vi.useRealTimers());

const pass = (ms = 0) => vi.advanceTimersByTimeAsync(ms);
const types = () => fake.take().map(({ type }) => type);

describe('the connection', () => {
  it('tries each gateway in turn, never more than a second apart', async () => {
    for (let failures = 1; failures <= 20; failures++) {
      fake.socket!.closed();
      await pass(failures === 1 ? 50 : 1000);
      expect(fake.dials).toHaveLength(failures + 1);
      expect(fake.dials.at(-1)!.url).not.toBe(fake.dials.at(-2)!.url);
    }
  });

  it('costs an idle worker one timer and one view each keepalive', async () => {
    fake.welcome();
    expect(types()).toEqual(['hello', 'view']);
    for (let version = 2; version < 10; version++) {
      await pass(KEEPALIVE_MS);
      expect(fake.take()).toMatchObject([{ type: 'view', version, holding: 0 }]);
      expect(vi.getTimerCount()).toBe(1);
      fake.say({ type: 'heard' });
    }
    expect(fake.dials).toHaveLength(1);
  });

  it('is replaced when the gateway stalls, and what the old one still delivers is ignored', async () => {
    fake.welcome();
    const stalled = fake.socket!;
    await pass(3 * KEEPALIVE_MS + 50);
    expect(fake.dials.map(({ closed }) => closed)).toEqual([true, false]);
    stalled.frame(
      JSON.stringify({ type: 'welcome', connection: 'c', position: 9, attempts: [assigned('a')] }),
    );
    expect(fake.launches).toEqual([]);
  });

  it('ignores a change of another connection or an earlier position', () => {
    fake.welcome();
    fake.say({ type: 'change', connection: 'other', position: 5, put: [assigned('a')], remove: [] });
    fake.say({ type: 'change', connection: 'c', position: 0, put: [assigned('b')], remove: [] });
    expect(fake.launches).toEqual([]);
  });

  it('starts afresh after a frame that it cannot read, however often, if it works in between', async () => {
    for (let dials = 1; dials <= 5; dials++) {
      expect(fake.dials).toHaveLength(dials);
      fake.welcome();
      await pass(KEEPALIVE_MS);
      fake.socket!.frame('{"type":"change"');
      await pass(50);
    }
    expect(fake.take('drain')).toEqual([]);
  });

  it('drains the node when each new one brings an unreadable message, and leaves when no task runs', async () => {
    const welcomeAndGarble = () => {
      fake.welcome(assigned('a'));
      fake.socket!.frame('{"type":"purge","attempts":7}');
    };
    for (const pauseMs of [50, 50, KEEPALIVE_MS]) {
      expect(fake.take('drain')).toEqual([]);
      welcomeAndGarble();
      await pass(pauseMs);
    }
    expect(fake.take('drain')).toEqual([{ type: 'drain', reason: 'shutdown' }]);
    const { stops, ended } = fake.processes.get('a')!;
    ended({ reason: 'EXITED', exitCode: 0 });
    welcomeAndGarble();
    expect(fake.take('hello').map(({ shuttingDown }) => shuttingDown)).toEqual([false, false, false, true]);
    expect(stops).toEqual([]);
    expect(await fake.left).toMatchObject({
      code: 'unreadable-message',
      message: expect.stringContaining('attempts: '),
    });
  });

  it('gives up on a lasting refusal, and only slows down while a task runs', async () => {
    const refused = {
      type: 'refused',
      code: 'unauthenticated',
      message: 'bad token',
      retryable: false,
    } as const;
    fake.welcome(assigned('a'));
    fake.say(refused);
    await pass(KEEPALIVE_MS - 1);
    expect(fake.dials).toHaveLength(1);
    await pass(1);
    expect([fake.dials.length, fake.processes.get('a')!.stops]).toEqual([2, []]);
    fake.processes.get('a')!.ended({ reason: 'EXITED', exitCode: 0 });
    fake.say(refused);
    expect(await fake.left).toMatchObject({ code: 'unauthenticated' });
  });
});

describe('views', () => {
  it('answer a probe, and follow meaningful change only', async () => {
    fake.welcome(assigned('a'));
    fake.say({ type: 'probe' });
    expect(fake.take('view').map(({ version }) => version)).toEqual([1, 2]);
    fake.freeBytes -= 2 ** 20;
    await pass(2000);
    expect(fake.take('view')).toEqual([]);
    fake.freeBytes /= 2;
    await pass(1000);
    expect(fake.take('view')).toMatchObject([{ freeBytes: fake.freeBytes, holding: 1 }]);
  });

  it('follow a decline though nothing has changed, ever later while declines go on', async () => {
    fake.welcome();
    fake.take();
    for (const [round, delayMs] of [100, 200, 400].entries()) {
      fake.change(
        [assigned(`a${round}`, { resources: { cpuMillis: 0, memoryBytes: 2 ** 40 } })],
        [`a${round - 1}`],
      );
      await pass(delayMs - 1);
      expect(types()).toEqual(['reports']);
      await pass(1);
      expect(types()).toEqual(['view']);
    }
  });
});

describe('a worker that drains itself', () => {
  it('says so on every connection, and leaves once the ledger has its results', async () => {
    fake.welcome(assigned('a'));
    fake.worker.drain('shutdown');
    fake.socket!.closed();
    await pass(50);
    fake.welcome(assigned('a'));
    expect(fake.take('hello').at(-1)).toMatchObject({ shuttingDown: true });
    expect(fake.take('drain')).toHaveLength(2);
    fake.processes.get('a')!.ended({ reason: 'EXITED', exitCode: 0 });
    await pass(1000);
    expect(fake.take('goodbye')).toEqual([]);
    fake.change([], ['a']);
    await pass();
    expect(types().at(-1)).toBe('goodbye');
    expect(await fake.left).toBeUndefined();
  });

  it('hands its deadline over at once, with the grace of each job, and keeps the result for its next start', async () => {
    fake.welcome(
      assigned('a'),
      assigned('saves', { graceMs: 25_000 }),
      assigned('slow', { graceMs: 120_000 }),
    );
    fake.socket!.closed();
    fake.worker.drain('preemption', 30_000);
    const killAtMs = performance.now() + 30_000;
    expect([...fake.processes.values()].map(({ stops }) => stops)).toEqual(
      [10_000, 25_000, 120_000].map((graceMs) => [{ termAtMs: killAtMs - graceMs, killAtMs }]),
    );
    for (const { ended } of fake.processes.values()) ended({ reason: 'STOPPED', signal: 'SIGKILL' });
    await pass(32_000);
    await fake.left;
    expect(fake.journal.entries()).toMatchObject(Array(3).fill({ ended: { reason: 'STOPPED' } }));
  });

  it('gives that deadline to a task that starts later, and ends one that has not started by its grace', async () => {
    const members = ['early', 'late'].map((id) => assigned(id, { phase: 'admit', task: 1 }));
    fake.welcome(...members);
    fake.worker.drain('shutdown', 8000);
    fake.change([{ ...members[0]!, phase: 'run' }]);
    expect(fake.processes.get('early')!.stops).toMatchObject([{ killAtMs: performance.now() + 8000 }]);
    await pass(4001);
    expect(fake.reports().at(-1)).toMatchObject({ attempt: 'late', reason: 'STOPPED' });
  });

  it('says no goodbye while a process is left', async () => {
    fake.welcome(assigned('a'));
    fake.worker.stop();
    await pass(4000);
    await fake.left;
    expect(fake.take('goodbye')).toEqual([]);
  });
});

describe('a name that is taken', () => {
  const refuse = () => fake.say({ type: 'refused', code: 'name-taken', message: 'taken', retryable: false });

  it('ends the worker at once', async () => {
    refuse();
    expect(await fake.left).toMatchObject({ code: 'name-taken' });
  });

  it('is asked for again for a minute after a reboot', async () => {
    fake.journal.fromAnotherBoot = true;
    let hasLeft = false;
    void fake.left.then(() => (hasLeft = true));
    for (let seconds = 0; seconds <= 60; seconds++) {
      expect(hasLeft).toBe(false);
      refuse();
      await pass(1000);
    }
    expect(hasLeft).toBe(true);
  });
});

describe('the health check', () => {
  it('runs before the first hello, and is reported when it fails and when it first passes again', async () => {
    const problems = ['cold', 'warm', 'warm', undefined, undefined, 'hot'];
    fake = new FakePorts(undefined, { intervalMs: 1000, run: async () => problems.shift() });
    expect(fake.dials).toEqual([]);
    await pass();
    fake.welcome();
    expect(fake.take('hello')).toMatchObject([{ problem: 'cold' }]);
    await pass(4000);
    expect(fake.take('health').map(({ problem }) => problem)).toEqual(['warm', 'warm', undefined]);

    fake.socket!.opened();
    await pass(1000);
    fake.say({ type: 'welcome', connection: 'd', position: 9, attempts: [] });
    expect([fake.take('hello')[0]!.problem, fake.take('health')]).toEqual([
      undefined,
      [{ type: 'health', problem: 'hot' }],
    ]);
  });
});
