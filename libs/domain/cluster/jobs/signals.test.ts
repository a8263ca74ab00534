import { describe, expect, it } from 'vitest';
import { TestLedger } from '../../testing/index.js';
import { undrainNode } from '../index.js';

const WARNED = { signal: 'USR1@90s' };

function running(job = {}, nodes = ['a']) {
  const ledger = new TestLedger();
  for (const node of nodes) ledger.join(node);
  const id = ledger.submit(job);
  const attempts = ledger.start(id, ...nodes);
  const startMs = ledger.nowMs;
  /** Lets the seconds pass one by one, across a restart. */
  const pass = (seconds: number): void => {
    for (let second = 0; second < seconds; second++) ledger.wait(1000);
    ledger.restart();
  };
  const timeline = (): string[] =>
    ledger.events.flatMap(({ type, data, time }) => {
      const at = `${(Date.parse(time) - startMs) / 1000}`;
      if (type === 'attempt.signalled') return `warn ${data.node} ${at}`;
      return type === 'attempt.stopping' ? `stop ${data.node} ${at}` : [];
    });
  return { ledger, id, attempts, pass, timeline };
}

describe("a drain's warning", () => {
  it.each([
    ['that long before SIGTERM', WARNED, { deadline: '200s' }, ['warn a 80', 'stop a 170']],
    [
      "before the job's own grace",
      { ...WARNED, grace: '60s' },
      { deadline: '200s' },
      ['warn a 50', 'stop a 140'],
    ],
    ['at once, when time is short', WARNED, { deadline: '100s' }, ['warn a 0', 'stop a 70']],
    [
      'with half the time, if the grace would leave less',
      { ...WARNED, grace: '5m' },
      { deadline: '60s' },
      ['warn a 0', 'stop a 30'],
    ],
    [
      'with no more time than it asks',
      { signal: 'USR1@5s' },
      { deadline: '60s', grace: '60s' },
      ['warn a 0', 'stop a 5'],
    ],
    ['never, when no time is left', WARNED, { deadline: 0 }, ['stop a 0']],
    ['never, without a deadline', WARNED, {}, []],
  ])('comes %s', (_, job, drain, expected) => {
    const { ledger, pass, timeline } = running(job);
    ledger.drain('a', drain);
    pass(250);
    expect(timeline()).toEqual(expected);
  });

  it.each([
    ['once if the deadline is brought forward', { deadline: '40s' }, ['warn a 0', 'stop a 30']],
    ['again if it is put off for long', { deadline: '300s' }, ['warn a 0', 'warn a 190', 'stop a 280']],
  ])('comes %s', (_, later, expected) => {
    const { ledger, pass, timeline } = running(WARNED);
    ledger.drain('a', { deadline: '100s' });
    pass(10);
    ledger.drain('a', later);
    pass(300);
    expect(timeline()).toEqual(expected);
  });

  it('comes again for a drain that follows an undrain', () => {
    const { ledger, pass, timeline } = running(WARNED);
    ledger.drain('a', { deadline: '100s' });
    ledger.decide((context) => undrainNode(context, 'a'));
    pass(5);
    ledger.drain('a', { deadline: '60s' });
    pass(20);
    expect(timeline()).toEqual(['warn a 0', 'warn a 5']);
  });

  it('keeps its share of the time that an outage of gcs has left', () => {
    const { ledger, pass, timeline } = running(WARNED);
    ledger.drain('a', { deadline: '200s' });
    ledger.wait(180_000);
    pass(20);
    expect(timeline()).toEqual(['warn a 180', 'stop a 190']);
  });

  it('goes to a whole gang once, though its nodes are drained one by one', () => {
    const { ledger, pass, timeline } = running({ ...WARNED, gang: 3 }, ['a', 'b', 'c']);
    ledger.drain('a', { deadline: '200s' });
    pass(2);
    ledger.drain('b', { deadline: '200s' });
    pass(190);
    const all = (what: string, at: number) => ['a', 'b', 'c'].map((node) => `${what} ${node} ${at}`);
    expect(timeline()).toEqual([...all('warn', 80), ...all('stop', 170)]);
  });
});

describe('a task that ends after a warning', () => {
  it.each([
    [{ exitCode: 1 }, 'DRAINED', 'REQUEUED'],
    [{ signal: 'SIGUSR1' }, 'DRAINED', 'REQUEUED'],
    [{ exitCode: 0 }, 'EXITED', 'SUCCEEDED'],
  ])('with %j has ended as %s', (ending, reason, outcome) => {
    const { ledger, attempts, pass } = running(WARNED);
    ledger.drain('a', { deadline: '100s' });
    const drain = ledger.cluster.nodes.get('a').drain.position;
    pass(5);
    ledger.end(attempts[0], ending);
    const { verdict, ...ended } = ledger.last('attempt.ended');
    expect([ended.reason, verdict, ended.causePosition === drain]).toEqual([
      reason,
      { outcome },
      reason === 'DRAINED',
    ]);
  });

  it.each([
    [50, 'REQUEUED'],
    [101, 'FAILED'],
  ])('%i s into a drain that was called off is %s', (seconds, outcome) => {
    const { ledger, attempts, pass } = running(WARNED);
    ledger.drain('a', { deadline: '100s' });
    ledger.decide((context) => undrainNode(context, 'a'));
    pass(seconds);
    ledger.end(attempts[0], { exitCode: 1 });
    expect(ledger.last('attempt.ended').verdict.outcome).toBe(outcome);
  });

  it('leaves the rest of its gang their time, unless the job is cancelled', () => {
    const { ledger, id, attempts, pass } = running({ ...WARNED, gang: 2 }, ['a', 'b']);
    ledger.drain('a', { deadline: '200s' });
    const { deadlineAtMs } = ledger.last('node.draining');
    pass(85);
    ledger.end(attempts[0], { exitCode: 1 });
    expect(ledger.last('attempt.stopping')).toMatchObject({
      termAtMs: deadlineAtMs - 30_000,
      killAtMs: deadlineAtMs,
    });
    ledger.cancel(id);
    expect(ledger.attemptsOf(id)[0].stopping).toMatchObject({
      termAtMs: undefined,
      killAtMs: ledger.nowMs + 10_000,
    });
  });

  it('of its timeout leaves them their time too', () => {
    const { ledger, attempts } = running({ ...WARNED, gang: 2, timeout: '1h' }, ['a', 'b']);
    ledger.end(attempts[0], { reason: 'TIMEOUT', exitCode: 1 });
    expect(ledger.last('attempt.stopping').termAtMs).toBe(ledger.nowMs + 90_000);
  });

  it('has its gang run again, on whichever node it ran', () => {
    const { ledger, attempts } = running({ ...WARNED, gang: 2 }, ['a', 'b']);
    ledger.drain('a', { deadline: '100s' });
    for (const attempt of attempts.reverse()) ledger.end(attempt, { exitCode: 1 });
    expect(ledger.last('gang.settled').verdict).toEqual({ outcome: 'REQUEUED' });
  });
});

describe('a signal for tasks on a worker of protocol 1', () => {
  function mixed(job: object) {
    const ledger = new TestLedger();
    ledger.join('new');
    ledger.join('old', { version: undefined });
    return { ledger, id: ledger.submit(job) };
  }

  it('goes to the others, and names its node', () => {
    const { ledger, id } = mixed({ array: 2 });
    for (const node of ['new', 'old']) ledger.start(id, node);
    expect(ledger.signal(id, { signal: 'USR1' })).toEqual({
      tasks: 1,
      unreached: { tasks: 1, nodes: ['old'] },
    });
    expect(ledger.all('attempt.signalled')).toMatchObject([{ node: 'new' }]);
    expect(() => ledger.signal(id, { signal: 'USR1', tasks: 1 })).toThrow('Berth on old is too old');
  });

  it('goes to no member of a gang', () => {
    const { ledger, id } = mixed({ gang: 2 });
    ledger.start(id, 'new', 'old');
    expect(ledger.rejection(() => ledger.signal(id, { signal: 'USR1' }))).toBe('worker-too-old');
  });
});
