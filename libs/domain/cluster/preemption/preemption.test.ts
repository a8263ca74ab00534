import type { JobInput } from '#contracts';
import { describe, expect, it } from 'vitest';
import { audit, TestLedger } from '../../testing/index.js';
import { holdJob, isEmpty, retireNode } from '../index.js';

const SPOT = { preemptible: true };

function given(...projects: object[]): TestLedger {
  const ledger = new TestLedger();
  ledger.join('a');
  ledger.join('b');
  ledger.apply(...projects.map((project) => ({ kind: 'Project', ...project })));
  return ledger;
}

function preempt(ledger: TestLedger, job: string, nodes: string[], attempts: string[]): string | undefined {
  const work = { kind: 'tasks', job, task: 0, placements: nodes.map((node) => ({ node })) } as const;
  return ledger.propose({ kind: 'preempt', work, victims: attempts.map((attempt) => ({ attempt })) });
}

describe('the rule', () => {
  const PROJECTS = [
    { name: 'lab', guarantee: { cpu: 8 } },
    { name: 'owed', parent: 'lab', guarantee: { cpu: 4 } },
    { name: 'sibling', parent: 'lab' },
    { name: 'modest', guarantee: { cpu: 2 } },
    { name: 'urgent', urgentPriority: 5 },
    { name: 'idle', weight: 0 },
    { name: 'small', limit: { cpu: 2 } },
  ];
  const cases: [string, victim: Partial<JobInput>, work: Partial<JobInput>, verdict: string][] = [
    ['a borrower, for a guarantee', {}, { project: 'owed' }, 'guarantee'],
    ['a sibling, for a guarantee', { project: 'sibling' }, { project: 'owed' }, 'guarantee'],
    ['a project above its own guarantee', { project: 'modest' }, { project: 'owed' }, 'guarantee'],
    ['work past the guarantee', {}, { project: 'modest' }, 'no-rule'],
    ['at-most-once work', { atMostOnce: true }, { project: 'owed' }, 'at-most-once'],
    [
      'preemptible work within a guarantee',
      { ...SPOT, project: 'owed' },
      { project: 'urgent', priority: 5 },
      'guaranteed',
    ],
    ["work within its parent's guarantee", { ...SPOT, project: 'sibling' }, {}, 'guaranteed'],
    ['a higher priority in one project', SPOT, { priority: 1 }, 'priority'],
    ['a higher priority, where nobody opted in', {}, { priority: 1 }, 'no-rule'],
    ["one owner's equal work", SPOT, {}, 'no-rule'],
    ['urgent work of another project', SPOT, { ...SPOT, project: 'urgent', priority: 5 }, 'priority'],
    ['a priority that is not urgent', SPOT, { ...SPOT, project: 'urgent', priority: 4 }, 'no-rule'],
    ['an urgent victim', { ...SPOT, project: 'urgent', priority: 5 }, {}, 'no-rule'],
    ['a project below its share', SPOT, { project: 'other' }, 'share'],
    ['preemptible work that would only trade places', SPOT, { ...SPOT, project: 'other' }, 'no-rule'],
    ['a project of no weight', SPOT, { project: 'idle' }, 'no-rule'],
    ['work that would still not fit', { ...SPOT, cpu: 1 }, { priority: 1, cpu: 5 }, 'no-room'],
  ];
  it.each(cases)('on %s', (_, victim, work, verdict) => {
    const ledger = given(...PROJECTS);
    const attempts = ledger.start(ledger.submit({ cpu: 4, ...victim }), 'a');
    const job = ledger.submit({ cpu: 4, ...work });
    ledger.wait(10_000);
    expect(preempt(ledger, job, ['a'], attempts) ?? ledger.last('attempt.preempted')?.rule).toBe(verdict);
    expect(audit(ledger.events).violations).toEqual([]);
  });

  it('waits for the minimum run time, and keeps limits', () => {
    const ledger = given(...PROJECTS);
    const attempts = ledger.start(ledger.submit({ ...SPOT, cpu: 4 }), 'a');
    ledger.start(ledger.submit({ project: 'small', cpu: 1 }), 'b');
    const job = ledger.submit({ project: 'small', cpu: 2 });
    ledger.wait(9999);
    expect(preempt(ledger, job, ['a'], attempts)).toBe('min-run-time');
    ledger.wait(1);
    expect(preempt(ledger, job, ['a'], attempts)).toBe('over-limit');
  });

  it('takes a project no further than down to its guarantee', () => {
    const ledger = given(...PROJECTS);
    const borrower = ledger.submit({ project: 'modest', array: 4 });
    const attempts = [0, 1, 2, 3].flatMap(() => ledger.start(borrower, 'a'));
    ledger.wait(10_000);
    expect(preempt(ledger, ledger.submit({ project: 'owed', cpu: 3 }), ['a'], attempts.slice(1))).toBe(
      'guaranteed',
    );
    expect(
      preempt(ledger, ledger.submit({ project: 'owed', cpu: 2 }), ['a'], attempts.slice(2)),
    ).toBeUndefined();
  });

  it('lets a task that was preempted preempt only by guarantee', () => {
    const ledger = given(...PROJECTS);
    const victim = ledger.submit({ ...SPOT, cpu: 4, priority: 1 });
    const attempts = ledger.start(victim, 'a');
    const lowest = ledger.start(ledger.submit({ ...SPOT, project: 'idle', cpu: 4 }), 'b');
    ledger.wait(10_000);
    preempt(ledger, ledger.submit({ cpu: 4, priority: 2 }), ['a'], attempts);
    ledger.end(attempts[0]!, { reason: 'STOPPED' });
    expect(preempt(ledger, victim, ['b'], lowest)).toBe('no-rule');
    ledger.apply({ kind: 'Project', name: 'default', guarantee: { cpu: 8 } });
    expect(preempt(ledger, victim, ['b'], lowest)).toBeUndefined();
  });
});

describe('a preemption under way', () => {
  /** A gang is to have both nodes. */
  function underWay(victim: Partial<JobInput> = {}) {
    const ledger = given({ name: 'default' });
    const sweep = ledger.submit({ ...SPOT, cpu: 4, array: 2, ...victim });
    const attempts = ['a', 'b'].flatMap((node) => ledger.start(sweep, node)) as [string, string];
    const job = ledger.submit({ cpu: 4, gang: 2, priority: 1 });
    ledger.wait(10_000);
    expect(preempt(ledger, job, ['a', 'b'], attempts)).toBeUndefined();
    return { ledger, sweep, attempts, job };
  }
  type UnderWay = ReturnType<typeof underWay>;

  it('warns, stops after the warning, and spends no retry', () => {
    const { ledger, attempts } = underWay({ signal: 'USR1@30s', grace: '5s' });
    expect([ledger.all('attempt.signalled').length, ledger.after(() => ledger.wait(29_999))]).toEqual([
      2,
      [],
    ]);
    ledger.wait(1);
    expect(ledger.all('attempt.stopping').map(({ killAtMs }) => killAtMs - ledger.nowMs)).toEqual([
      5000, 5000,
    ]);
    ledger.end(attempts[0], { exitCode: 1 });
    expect(ledger.last('attempt.ended')).toMatchObject({ reason: 'PREEMPTED' });
    expect(ledger.last('attempt.ended')?.verdict).toEqual({ outcome: 'REQUEUED' });
  });

  it('gives the room to nobody else, and places the work when the last victim finishes or is released', () => {
    const { ledger, attempts, job } = underWay();
    ledger.end(attempts[0]);
    ledger.wait(100);
    const other = ledger.submit();
    expect(ledger.rejection(() => ledger.place(other, 'a'))).toBe('no-room');
    ledger.release(attempts[1]);
    ledger.wait(100);
    expect(ledger.nodesOf(job)).toEqual(['a', 'b']);
  });

  const upsets: [string, (it: UnderWay) => unknown, because: string | undefined][] = [
    ['the work is cancelled', ({ ledger, job }) => ledger.cancel(job), undefined],
    ['the work is held', ({ ledger, job }) => ledger.decide(() => holdJob(ledger.job(job))), 'withdrawn'],
    ['the work is resized', ({ ledger, job }) => ledger.update(job, { cpu: 1 }), 'withdrawn'],
    ['a node is drained', ({ ledger }) => ledger.drain('b'), 'node-unusable'],
    ['a node dies with its victim', ({ ledger }) => ledger.cutOff('b'), 'node-unusable'],
    ['the victims cannot be killed', ({ ledger }) => ledger.wait(70_000), 'expired'],
  ];
  it.each(upsets)('gives the room up when %s', (_, upset, because) => {
    const state = underWay();
    const { ledger } = state;
    upset(state);
    ledger.wait(100);
    expect(ledger.last('preemption.dropped')?.because).toBe(because);
    expect([...ledger.cluster.nodes.values()].flatMap(({ kept }) => [...kept])).toEqual([]);
    expect(audit(ledger.events).violations).toEqual([]);
  });

  it('lets a node be drained and retired while victims elsewhere still run', () => {
    const { ledger, attempts } = underWay();
    ledger.end(attempts[1], { reason: 'STOPPED' });
    ledger.drain('b');
    ledger.wait(100);
    expect(isEmpty(ledger.cluster.nodes.get('b')!)).toBe(true);
    expect(ledger.after(() => ledger.decide((context) => retireNode(context, 'b')))).toContain(
      'node.retired',
    );
  });

  it('does not lose its room to a later one whose victim is slower', () => {
    const ledger = given({ name: 'default' });
    const [first, second, slow] = [{}, {}, { cpu: 2, grace: '1h' }].flatMap((job) =>
      ledger.start(ledger.submit({ ...SPOT, ...job }), 'a'),
    ) as [string, string, string];
    const [earlier, later] = [2, 1].map((cpu) => ledger.submit({ cpu, priority: 1 })) as [string, string];
    ledger.wait(10_000);
    preempt(ledger, earlier, ['a'], [first, second]);
    preempt(ledger, later, ['a'], [slow]);
    for (const attempt of [first, second]) {
      ledger.end(attempt, { reason: 'STOPPED' });
      ledger.wait(100);
    }
    expect([ledger.nodesOf(earlier), ledger.nodesOf(later)]).toEqual([['a'], []]);
  });

  it('waits under a limit for as long as a victim on another node may take', () => {
    const ledger = given({ name: 'default', limit: { cpu: 4 } });
    const attempts = ledger.start(ledger.submit({ ...SPOT, cpu: 4, grace: '1h' }), 'a');
    const [first, second] = [2, 2].map((cpu) => ledger.submit({ cpu, priority: 1 })) as [string, string];
    ledger.wait(10_000);
    preempt(ledger, first, ['a'], attempts);
    preempt(ledger, second, ['b'], []);
    ledger.wait(3_000_000);
    expect(ledger.nodesOf(second)).toEqual([]);
    ledger.end(attempts[0]!, { reason: 'STOPPED' });
    ledger.wait(100);
    expect([ledger.nodesOf(first), ledger.nodesOf(second)]).toEqual([['a'], ['b']]);
  });

  it('leaves work that its worker declines waiting, with no retry spent', () => {
    const { ledger, attempts, job } = underWay();
    for (const attempt of attempts) ledger.end(attempt, { reason: 'STOPPED' });
    ledger.wait(100);
    ledger.report({ kind: 'declined', attempt: ledger.attemptsOf(job)[0]!.id, reason: 'load', idle: true });
    expect([ledger.last('gang.settled')?.verdict, ledger.cluster.preemptions.size]).toEqual([
      { outcome: 'REQUEUED' },
      0,
    ]);
  });
});
