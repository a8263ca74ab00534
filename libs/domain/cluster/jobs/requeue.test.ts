import { describe, expect, it } from 'vitest';
import { parseIndexes } from '#contracts';
import { audit, TestLedger } from '../../testing/index.js';
import { queueEntriesOf, requeueJob, summarizeAttempt } from '../index.js';

function site() {
  const ledger = new TestLedger();
  for (const node of ['a', 'b']) ledger.join(node);
  return ledger;
}

const requeue = (ledger, job, tasks?) =>
  ledger.decide((context) => requeueJob(context, ledger.job(job), tasks && parseIndexes(tasks)));

describe('a requeue', () => {
  it.each([{ exitCode: 0 }, { exitCode: 255 }, { reason: 'TIMEOUT', exitCode: 255 }, { reason: 'STOPPED' }])(
    'wins over the end %o, and spends nothing',
    (ending) => {
      const ledger = site();
      const job = ledger.submit();
      const [attempt] = ledger.start(job, 'a');
      expect(ledger.after(() => requeue(ledger, job))).toEqual(['attempt.requeued', 'attempt.stopping']);
      expect(ledger.after(() => requeue(ledger, job))).toEqual([]);
      ledger.restart();
      ledger.end(attempt, ending);
      expect(ledger.last('attempt.ended')).toMatchObject({ reason: 'REQUEUED' });
      expect(ledger.last('attempt.ended').verdict).toEqual({ outcome: 'REQUEUED' });
      expect(audit(ledger.events).violations).toEqual([]);
    },
  );

  it("takes only the tasks that are named, and each keeps its first placement's position", () => {
    const ledger = site();
    const job = ledger.submit({ array: 2 });
    const [[first]] = [ledger.start(job, 'a'), ledger.start(job, 'a')];
    const serials = () =>
      Object.fromEntries(ledger.attemptsOf(job).map((it) => [it.placed.task, summarizeAttempt(it).serial]));
    const before = serials();
    expect(requeue(ledger, job, '0')).toBe(1);
    ledger.end(first);
    expect(queueEntriesOf(ledger.job(job), 0, 0)).toMatchObject([{ waiting: '0', running: [{ task: 1 }] }]);
    ledger.start(job, 'b');
    expect(serials()).toEqual(before);
    expect(before[0]).not.toBe(before[1]);
  });

  it('restarts a whole gang, though a member has already timed out', () => {
    const ledger = site();
    const job = ledger.submit({ gang: 2, timeout: '1m' });
    const [leader, other] = ledger.start(job, 'a', 'b');
    ledger.end(other, { reason: 'TIMEOUT' });
    requeue(ledger, job, '0');
    ledger.end(leader, { exitCode: 255 });
    expect(ledger.last('gang.settled').verdict).toEqual({ outcome: 'REQUEUED' });
  });

  it('gives way to a cancel', () => {
    const ledger = site();
    const job = ledger.submit();
    const [attempt] = ledger.start(job, 'a');
    requeue(ledger, job);
    ledger.cancel(job);
    ledger.end(attempt);
    expect(ledger.last('job.ended').state).toBe('CANCELLED');
    expect(audit(ledger.events).violations).toEqual([]);
  });

  it('is refused for a task that waits, or is at most once', () => {
    const ledger = site();
    const [waiting, once] = [ledger.submit(), ledger.submit({ atMostOnce: true })];
    ledger.start(once, 'a');
    expect([waiting, once].map((job) => ledger.rejection(() => requeue(ledger, job)))).toEqual([
      'not-running',
      'invalid',
    ]);
  });

  it('is audited', () => {
    const ledger = site();
    const job = ledger.submit();
    const [attempt] = ledger.start(job, 'a');
    requeue(ledger, job);
    ledger.end(attempt);
    const unasked = ledger.events.filter(({ type }) => type !== 'attempt.requeued');
    expect(JSON.stringify(audit(unasked).violations)).toContain('nobody asked');
  });
});

describe('a gang that ends with its leader', () => {
  function started() {
    const ledger = site();
    const job = ledger.submit({ gang: 2, endsWithLeader: true });
    return { ledger, job, attempts: ledger.start(job, 'a', 'b') };
  }

  it('stops the others when the leader succeeds, and succeeds however they go', () => {
    const { ledger, job, attempts } = started();
    expect(ledger.after(() => ledger.end(attempts[0]))).toEqual(['attempt.ended', 'attempt.stopping']);
    expect(ledger.rejection(() => requeue(ledger, job))).toBe('not-running');
    ledger.restart();
    ledger.lose('b');
    expect(ledger.last('job.ended').state).toBe('SUCCEEDED');
    expect(audit(ledger.events).violations).toEqual([]);
  });

  it('fails if another member failed first, and goes on if one succeeded', () => {
    const { ledger, attempts } = started();
    ledger.end(attempts[1], { exitCode: 3 });
    ledger.end(attempts[0]);
    expect(ledger.last('job.ended')).toMatchObject({ state: 'FAILED', failure: { task: 1, exitCode: 3 } });

    const calm = started();
    expect(calm.ledger.after(() => calm.ledger.end(calm.attempts[1]))).toEqual(['attempt.ended']);
  });
});
