import { describe, expect, it } from 'vitest';
import { TestLedger } from '../../testing/index.js';
import { describeNode, FitForecast, undrainNode } from '../index.js';

const MINUTE = 60_000;

/** One node, whose maintenance begins in ten minutes. What `running` names was started before that was known. */
function windowAhead(terms = {}, ...running: object[]) {
  const ledger = new TestLedger();
  ledger.join('a', { cpu: 16 });
  const jobs = running.map((job) => ledger.submit(job));
  for (const job of jobs) ledger.start(job, 'a');
  const startMs = ledger.nowMs;
  const atMs = startMs + 10 * MINUTE;
  ledger.drain('a', { atMs, ...terms });
  /** In steps of ten seconds, each across a restart. */
  const passUntil = (minute: number): void => {
    while (ledger.nowMs < startMs + minute * MINUTE) {
      ledger.restart();
      ledger.wait(10_000);
    }
  };
  const timeline = (): string[] =>
    ledger.events.flatMap(({ type, time }) =>
      /signalled|stopping|draining/.test(type) ? `${type} ${(Date.parse(time) - startMs) / 1000}` : [],
    );
  const node = () => describeNode(ledger.cluster, ledger.cluster.nodes.get('a')!);
  const undrain = (only?) => ledger.decide((context) => undrainNode(context, 'a', only));
  return { ledger, jobs, atMs, passUntil, timeline, node, undrain };
}

describe('before the window', () => {
  it.each([
    [{ timeout: '9m', grace: '1m' }, undefined],
    [{ timeout: '9m', grace: '61s' }, 'node-maintenance'],
    [{}, 'node-maintenance'],
  ])('a job with %j gets %s', (fields, code) => {
    const { ledger } = windowAhead();
    const job = ledger.submit(fields);
    expect(ledger.propose({ kind: 'tasks', job, task: 0, placements: [{ node: 'a' }] })).toBe(code);
  });

  it('no bundle is placed, and nothing is called impossible', () => {
    const { ledger } = windowAhead();
    ledger.createGroup({ name: 'g', bundles: [{ cpu: 1 }] });
    expect(ledger.placeGroup('g', 'a')).toBe('node-maintenance');
    const job = ledger.job(ledger.submit());
    expect(new FitForecast(ledger.cluster).obstacleOf(job, ledger.nowMs)).toBeUndefined();
  });

  it('the node is alive, and tells which tasks may outlast it', () => {
    const { node, atMs } = windowAhead({ deadline: '5m' }, { timeout: '1m' }, { timeout: '1h' }, {});
    expect(node()).toMatchObject({ state: 'ALIVE', maintenance: { atMs, deadlineAtMs: atMs + 5 * MINUTE } });
    expect(node().holders.map(({ outlastsWindow }) => outlastsWindow)).toEqual([undefined, true, true]);
  });
});

describe('a deadline', () => {
  it.each([
    ['counts from the window', {}, ['node.draining 600', 'attempt.stopping 630']],
    [
      'leaves a warning its whole time',
      { signal: 'USR1@5m' },
      ['attempt.signalled 330', 'node.draining 600', 'attempt.stopping 630'],
    ],
    ['leaves a job its own grace', { grace: '3m' }, ['attempt.stopping 480', 'node.draining 600']],
  ])('%s', (_, job, expected) => {
    const { ledger, atMs, passUntil, timeline } = windowAhead({ deadline: '1m' }, job);
    passUntil(11);
    expect(timeline()).toEqual(expected);
    expect(ledger.last('attempt.stopping')).toMatchObject({ reason: 'DRAINED', killAtMs: atMs + MINUTE });
  });

  it('does not trouble a task that will have ended', () => {
    const { passUntil, timeline } = windowAhead({ deadline: '1m' }, { signal: 'USR1@5m', timeout: '9m' });
    passUntil(9);
    expect(timeline()).toEqual([]);
  });

  it('warns again of a window that was put off', () => {
    const { ledger, atMs, passUntil, timeline } = windowAhead({ deadline: '1m' }, { signal: 'USR1@5m' });
    passUntil(6);
    ledger.drain('a', { atMs: atMs + 10 * MINUTE, deadline: '1m' });
    passUntil(20);
    expect(timeline()).toEqual(['attempt.signalled 330', 'attempt.signalled 930', 'node.draining 1200']);
  });
});

describe('a window', () => {
  it('is set once, however often it is asked for', () => {
    const { ledger, atMs } = windowAhead();
    expect(ledger.after(() => ledger.drain('a', { atMs }))).toEqual([]);
  });

  it('is refused in the past or too far ahead, and begins at once if its time has just passed', () => {
    const { ledger, node } = windowAhead();
    expect(() => ledger.drain('a', { atMs: ledger.nowMs - 2 * MINUTE })).toThrow(/^atMs: .* is in the past$/);
    expect(() => ledger.drain('a', { atMs: Number.MAX_SAFE_INTEGER })).toThrow(/at most 3650d ahead/);
    ledger.drain('a', { atMs: ledger.nowMs - 1000 });
    expect(node()).toMatchObject({ state: 'DRAINING', maintenance: undefined });
  });

  it('is called off by an undrain', () => {
    const { passUntil, timeline, undrain, node } = windowAhead({ deadline: '1m' }, { signal: 'USR1@5m' });
    undrain();
    passUntil(12);
    expect([timeline(), node().maintenance]).toEqual([[], undefined]);
  });

  it('is called off alone by an undrain for maintenance', () => {
    const { ledger, undrain, node } = windowAhead();
    ledger.drain('a', { reason: 'idle' });
    undrain('maintenance');
    expect(node()).toMatchObject({ drain: { reason: 'idle' }, maintenance: undefined });
  });

  it('outlasts an idle drain that is lifted, and a worker that leaves and returns', () => {
    const { ledger, atMs, undrain, node } = windowAhead();
    ledger.drain('a', { reason: 'idle' });
    undrain('idle');
    ledger.say('a', { kind: 'drain', reason: 'shutdown' });
    ledger.lose('a');
    ledger.join('a');
    expect(node()).toMatchObject({ state: 'ALIVE', maintenance: { atMs } });
  });

  it('begins while the worker is away, which then returns to the drain', () => {
    const { ledger, passUntil, node } = windowAhead();
    ledger.say('a', { kind: 'drain', reason: 'shutdown' });
    ledger.lose('a');
    passUntil(10);
    ledger.join('a');
    expect(node()).toMatchObject({ state: 'DRAINING', drain: { reason: 'maintenance' } });
  });

  it('does not put off a preemption', () => {
    const { ledger, passUntil, node } = windowAhead({ deadline: '1h' });
    const deadlineAtMs = ledger.nowMs + 20 * MINUTE;
    ledger.drain('a', { reason: 'preemption', deadline: '20m' });
    passUntil(10);
    expect(node()).toMatchObject({ drain: { reason: 'preemption', deadlineAtMs }, maintenance: undefined });
  });
});
