import { describe, expect, it } from 'vitest';
import { audit, TestLedger } from '../../testing/index.js';
import * as domain from '../index.js';

/** One task holds the node's only core, and three are queued behind it. */
function given(job = {}) {
  const ledger = new TestLedger();
  ledger.join('a', { cpu: 1, queuesAhead: true });
  const id = ledger.submit({ array: 10, ...job });
  const [first] = ledger.start(id, 'a');
  const queue = (...tasks) => ledger.propose({ kind: 'queue', job: id, node: 'a', tasks });
  const refusal = queue(1, 2, 3);
  const attempts = ledger.attemptsOf(id).map((it) => it.id);
  const holders = () => ledger.attemptsOf(id).flatMap((it) => (domain.holdsRoom(it) ? it.placed.task : []));
  const usedMillis = () => ledger.cluster.nodes.get('a').used.cpuMillis;
  return { ledger, id, first, attempts, refusal, queue, holders, usedMillis };
}

describe('an attempt that is queued ahead', () => {
  it('holds nothing, and is shown as waiting', () => {
    const { ledger, id, usedMillis } = given();
    const job = ledger.job(id);
    expect([usedMillis(), job.account.held.get('cpu')]).toEqual([1000, 1000]);
    expect(domain.summarizeJob(job)).toMatchObject({ queuedAhead: 3, tasks: { running: 1, waiting: 9 } });
    expect(domain.tellJob({ ...domain.summarizeJob(job), spec: job.spec })).toContain(
      '3 waiting tasks are queued ahead',
    );
    const [, task] = domain.pickLiveTasks(job, { from: 0, limit: 2 });
    expect(domain.summarizeTask(task, {}, [])).toMatchObject({ state: 'PENDING', cause: /queued ahead/ });
    expect(domain.summarizeNode(ledger.cluster, ledger.cluster.nodes.get('a')).attempts).toBe(1);
  });

  it('takes over the room of one that ends or is released, whatever order its worker reports in', () => {
    const { ledger, attempts, holders, usedMillis } = given();
    ledger.end(attempts[1]);
    expect(holders()).toEqual([0]);
    ledger.release(attempts[0]);
    expect([holders(), ledger.last('attempt.released').successor]).toEqual([[2], attempts[2]]);
    ledger.restart();
    ledger.end(attempts[0]);
    ledger.end(attempts[2]);
    expect([holders(), usedMillis()]).toEqual([[3], 1000]);
    ledger.end(attempts[3]);
    expect([usedMillis(), audit(ledger.events).violations]).toEqual([0, []]);
  });

  it.each([
    ['drain', ({ ledger }) => ledger.drain('a')],
    ['drain', ({ ledger }) => ledger.drain('a', { atMs: ledger.nowMs + 3_600_000 })],
    ['hold', ({ ledger, id }) => ledger.decide(() => domain.holdJob(ledger.job(id)))],
    ['update', ({ ledger, id }) => ledger.update(id, { maxRunning: 1 })],
    ['turn', ({ ledger, id }) => ledger.propose({ kind: 'recall', job: id, node: 'a' })],
  ])('is recalled for a %s, and keeps the room until its worker has answered', (because, act) => {
    const stage = given();
    const { ledger, id, attempts, queue, usedMillis } = stage;
    act(stage);
    expect(ledger.all('job.recalled')).toMatchObject([{ node: 'a', because }]);
    expect(queue(4)).toBeDefined();
    ledger.end(attempts[0]);
    ledger.end(attempts[1]);
    expect([usedMillis(), domain.awaitsRecall(ledger.cluster.nodes.get('a'))]).toEqual([1000, true]);
    for (const attempt of attempts.slice(2)) ledger.report({ kind: 'returned', attempt });
    expect([usedMillis(), domain.awaitsRecall(ledger.cluster.nodes.get('a'))]).toEqual([0, false]);
    expect(ledger.job(id).tasks.counts()).toMatchObject({ succeeded: 2, waiting: 8 });
    expect(ledger.job(id).tasks.historyOf(2)).toMatchObject({ attempts: 0, spent: { retry: 0, loss: 0 } });
    expect(audit(ledger.events).violations).toEqual([]);
  });

  it('is cancelled with its job', () => {
    const { ledger, id, attempts } = given();
    ledger.cancel(id);
    for (const attempt of attempts.slice(1)) ledger.report({ kind: 'returned', attempt });
    ledger.end(attempts[0], { reason: 'STOPPED' });
    expect(ledger.last('job.ended')).toMatchObject({ state: 'CANCELLED', tasks: { cancelled: 10 } });
  });

  it('is lost with its node, since it may have started, and is never queued again', () => {
    const { ledger, id, queue } = given();
    ledger.cutOff('a');
    expect(domain.summarizeJob(ledger.job(id))).toMatchObject({ lost: 4, tasks: { running: 4 } });
    ledger.wait(200_000);
    ledger.join('a', { cpu: 1, queuesAhead: true });
    ledger.start(id, 'a');
    expect([queue(1), queue(4)]).toEqual(['not-eligible', undefined]);
    expect(audit(ledger.events).violations).toEqual([]);
  });

  it('keeps what it is behind from being preempted, until it is recalled', () => {
    const { ledger, id, first, attempts } = given({ preemptible: true });
    ledger.wait(60_000);
    const work = { kind: 'tasks', job: ledger.submit({ priority: 1 }), task: 0, placements: [{ node: 'a' }] };
    const preempt = (attempt) => ledger.propose({ kind: 'preempt', work, victims: [{ attempt }] });
    expect([preempt(first), preempt(attempts[1])]).toEqual(['victim-gone', 'victim-gone']);
    ledger.propose({ kind: 'recall', job: id, node: 'a' });
    for (const attempt of attempts.slice(1)) ledger.report({ kind: 'returned', attempt });
    expect(preempt(first)).toBeUndefined();
    expect(ledger.propose({ kind: 'queue', job: id, node: 'a', tasks: [1] })).toBeDefined();
  });
});

describe('gcs refuses to queue', () => {
  it('an at-most-once task, and more than a throttle allows', () => {
    expect(given({ atMostOnce: true }).refusal).toBe('not-eligible');
    expect(given({ maxRunning: 3 }).refusal).toBe('not-waiting');
  });

  it('a task twice, behind nothing, behind another size, or for a worker that cannot', () => {
    const { ledger, id, queue } = given();
    expect([queue(3), queue(4, 4)]).toEqual(['not-waiting', 'not-waiting']);
    ledger.join('empty', { queuesAhead: true });
    ledger.join('old');
    ledger.start(id, 'old');
    const on = (node) =>
      ledger.propose({ kind: 'queue', job: id, node, tasks: [5], revision: ledger.job(id).revision });
    expect([on('empty'), on('old')]).toEqual(['no-queue', 'no-queue']);
    ledger.start(id, 'empty');
    ledger.update(id, { cpu: 2 });
    expect(
      ledger.propose({
        kind: 'queue',
        job: id,
        node: 'empty',
        tasks: [6],
        revision: ledger.job(id).revision,
      }),
    ).toBe('no-queue');
  });

  it('past a limit, but not at one', () => {
    const { ledger, id, queue } = given();
    ledger.join('b');
    ledger.start(id, 'b');
    ledger.apply({ kind: 'Project', name: 'default', limit: { cpu: 2 } });
    expect(queue(5)).toBeUndefined();
    ledger.apply({ kind: 'Project', name: 'default', limit: { cpu: 1 } });
    expect(queue(6)).toBe('over-limit');
  });
});

describe('the audit finds', () => {
  const forged = (change) => {
    const { ledger, attempts } = given();
    ledger.end(attempts[0]);
    const events = structuredClone(ledger.events);
    const of = (type) => events.filter((it) => it.type === type).map(({ data }) => data);
    change(of, attempts);
    return audit(events).violations[0]?.message;
  };

  it.each([
    [/passes its room to none/, (of) => delete of('attempt.ended')[0].successor],
    [/passes its room to \S+, and \S+ is next/, (of, ids) => (of('attempt.ended')[0].successor = ids[2])],
    [/behind nothing of its job and size/, (of) => (of('attempt.placed')[1].resources.cpuMillis = 2000)],
    [/work of its kind never is/, (of) => (of('job.submitted')[0].spec.atMostOnce = true)],
    [/is given 2 cores of 1/, (of) => delete of('attempt.placed')[1].queuedAhead],
  ])('that an attempt %s', (complaint, change) => {
    expect(forged(change)).toMatch(complaint);
  });
});
