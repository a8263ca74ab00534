import { describe, expect, it } from 'vitest';
import { TestLedger } from '../../testing/index.js';
import { MAX_LOSSES } from './verdict.js';

const MIB = 2 ** 20;

function given(rules = {}) {
  const ledger = new TestLedger(rules);
  for (const node of 'ab') ledger.join(node, { memoryGib: 8 });
  return ledger;
}

describe('a task', () => {
  it('holds its resources until it ends, and its job then leaves the state', () => {
    const ledger = given();
    const job = ledger.submit({ cpu: 3, array: 2 });
    const [first] = ledger.start(job, 'a');
    expect(ledger.rejection(() => ledger.place(job, 'a'))).toBe('no-room');
    ledger.end(first);
    ledger.end(ledger.start(job, 'a')[0]);
    expect(ledger.last('job.ended')).toMatchObject({ state: 'SUCCEEDED', tasks: { total: 2, succeeded: 2 } });
    expect([
      ledger.cluster.jobs.size,
      ledger.cluster.nodes.get('a').used.cpuMillis,
      ledger.cluster.backlog.totalBytes,
    ]).toEqual([0, 0, 0]);
  });

  it('is placed once, however many schedulers propose it', () => {
    const ledger = given();
    const job = ledger.submit();
    ledger.place(job, 'a');
    expect(ledger.propose({ kind: 'tasks', job, task: 0, placements: [{ node: 'b' }] })).toBe('not-waiting');
  });

  it.each([
    ['wrong-label', { selector: 'zone=east' }, {}],
    ['no-room', { resources: { licence: 1 } }, {}],
    [
      'no-room',
      { resources: { constructor: 1 } },
      { resources: { cpuMillis: 4000, memoryBytes: 0, custom: { other: 1 } } },
    ],
    ['devices-missing', { gpu: 1 }, {}],
  ])('is refused as %s for %j', (code, job, offer) => {
    const ledger = new TestLedger();
    ledger.join('a', offer);
    const id = ledger.submit(job);
    expect(ledger.rejection(() => ledger.place(id, 'a'))).toBe(code);
  });

  it('is retried as often as asked, and then fails with the first final ending', () => {
    const ledger = given();
    const job = ledger.submit({ retries: 1 });
    ledger.end(ledger.start(job, 'a')[0], { exitCode: 2 });
    ledger.wait(1000);
    ledger.end(ledger.start(job, 'b')[0], { exitCode: 3 });
    expect(ledger.all('attempt.ended').map(({ number, verdict }) => [number, verdict.outcome])).toEqual([
      [1, 'REQUEUED'],
      [2, 'FAILED'],
    ]);
    expect(ledger.last('job.ended')).toMatchObject({ state: 'FAILED', failure: { exitCode: 3, node: 'b' } });
  });

  it('survives lost nodes on a budget apart from its retries', () => {
    const ledger = given();
    const job = ledger.submit();
    for (let loss = 0; loss <= MAX_LOSSES; loss++) {
      expect(ledger.cluster.jobs.has(job)).toBe(true);
      ledger.start(job, 'a');
      ledger.lose('a');
      ledger.join('a');
    }
    expect(ledger.last('job.ended').failure).toMatchObject({ reason: 'NODE_LOST' });
  });

  it('spends nothing on a decline, which is not even counted as an attempt', () => {
    const ledger = given();
    const job = ledger.submit();
    ledger.report({
      kind: 'declined',
      attempt: ledger.place(job, 'a')[0],
      reason: 'task-limit',
      idle: false,
    });
    expect(ledger.last('attempt.ended').verdict).toEqual({ outcome: 'REQUEUED' });
    expect(ledger.rejection(() => ledger.place(job, 'a'))).toBe('node-paused');
    ledger.place(job, 'b');
    expect(ledger.last('attempt.placed').number).toBe(1);
  });

  it('is ended by no node but its own', () => {
    const ledger = given();
    const [attempt] = ledger.start(ledger.submit(), 'a');
    const report = { kind: 'ended', attempt, reason: 'EXITED', exitCode: 0 };
    expect(ledger.after(() => ledger.say('b', { kind: 'attempt', viewVersion: 1, report }))).toEqual([]);
  });
});

describe('cancelling', () => {
  it('ends waiting tasks at once, and keeps resources until the process is gone', () => {
    const ledger = given();
    const job = ledger.submit({ array: 1000 });
    const [attempt] = ledger.start(job, 'a');
    expect(ledger.after(() => ledger.cancel(job))).toEqual(['job.cancelling', 'attempt.stopping']);
    const cause = ledger.cluster.position - 1;
    expect(ledger.cluster.nodes.get('a').used.cpuMillis).toBe(1000);
    expect(ledger.rejection(() => ledger.place(job, 'b'))).toBe('not-waiting');
    ledger.end(attempt, { reason: 'STOPPED', signal: 'SIGTERM' });
    expect(ledger.last('attempt.ended')).toMatchObject({ reason: 'CANCELLED', causePosition: cause });
    expect(ledger.last('job.ended')).toMatchObject({ state: 'CANCELLED', tasks: { cancelled: 1000 } });
  });

  it('releases a gang that was not cleared, without waiting for any worker', () => {
    const ledger = given();
    const job = ledger.submit({ gang: 2 });
    ledger.place(job, 'a', 'b');
    ledger.cancel(job);
    expect(ledger.all('attempt.ended').map(({ reason }) => reason)).toEqual(['CANCELLED', 'CANCELLED']);
    expect(ledger.last('job.ended')).toMatchObject({ state: 'CANCELLED', tasks: { cancelled: 2 } });
  });
});

describe('an at-most-once task', () => {
  it('is queued again while it cannot have started', () => {
    const ledger = given();
    const job = ledger.submit({ atMostOnce: true });
    ledger.place(job, 'a');
    ledger.lose('a');
    expect(ledger.last('attempt.ended').verdict.outcome).toBe('REQUEUED');
  });

  it('fails once it was cleared, even if no start was reported', () => {
    const ledger = given();
    ledger.report({ kind: 'admitted', attempt: ledger.place(ledger.submit({ atMostOnce: true }), 'a')[0] });
    ledger.join('a');
    expect(ledger.last('job.ended')).toMatchObject({ state: 'FAILED', failure: { reason: 'NODE_LOST' } });
  });
});

describe('escalation', () => {
  function reservations(ledger, job, peakMemoryBytes = 0, ...nodes) {
    const sizes = [];
    while (ledger.cluster.jobs.has(job)) {
      const [first, ...others] = ledger.start(job, ...(nodes.length ? nodes : ['a']));
      sizes.push(ledger.last('attempt.placed').resources.memoryBytes / MIB);
      ledger.end(first, { reason: 'OOM', peakMemoryBytes });
      for (const other of others) ledger.end(other, { reason: 'STOPPED' });
    }
    return sizes;
  }

  it('doubles up to the largest worker, and then fails with the peak', () => {
    const ledger = given();
    expect(reservations(ledger, ledger.submit({ memory: '1500Mi' }), 1600 * MIB)).toEqual([
      1500, 3000, 6000, 8192,
    ]);
    expect(ledger.last('job.ended').failure.message).toContain('peak of 1.56Gi');
  });

  it("follows a ladder, skips rungs under the peak, and stops at the job's maximum", () => {
    const ledger = given({ memoryLadderBytes: [100, 200, 500].map((size) => size * MIB) });
    expect(reservations(ledger, ledger.submit({ memory: '64Mi', maxMemory: '1200Mi' }), 150 * MIB)).toEqual([
      64, 200, 500, 1000, 1200,
    ]);
  });

  it('stops where the whole gang still fits', () => {
    const ledger = given();
    expect(reservations(ledger, ledger.submit({ memory: '1Gi', gang: 4 }), 0, 'a', 'a', 'b', 'b')).toEqual([
      1024, 2048, 4096,
    ]);
  });

  it('ignores workers that the job cannot use', () => {
    const ledger = given();
    ledger.join('small', {
      labels: { size: 'small' },
      resources: { cpuMillis: 1000, memoryBytes: 200 * MIB },
    });
    expect(
      reservations(ledger, ledger.submit({ memory: '64Mi', selector: 'size=small' }), 0, 'small'),
    ).toEqual([64, 128, 200]);
  });
});

describe('a gang', () => {
  it('is placed whole or not at all', () => {
    const ledger = given();
    const job = ledger.submit({ gang: 3, cpu: 3 });
    expect(ledger.rejection(() => ledger.place(job, 'a', 'b'))).toBe('not-whole');
    expect(ledger.rejection(() => ledger.place(job, 'a', 'b', 'a'))).toBe('no-room');
    const spread = ledger.submit({ gang: 2, strategy: 'STRICT_SPREAD' });
    expect(ledger.rejection(() => ledger.place(spread, 'a', 'a'))).toBe('wrong-strategy');
  });

  it("is cleared only when every member is admitted, with the leader's address and port", () => {
    const ledger = given();
    const [first, second] = ledger.place(ledger.submit({ gang: 2 }), 'b', 'a');
    expect(ledger.after(() => ledger.report({ kind: 'admitted', attempt: first, port: 4242 }))).toEqual([
      'attempt.admitted',
    ]);
    ledger.restart();
    ledger.report({ kind: 'admitted', attempt: second });
    expect(ledger.all('attempt.cleared').map(({ leader }) => leader)).toEqual(
      Array(2).fill({ address: 'b.lan', port: 4242 }),
    );
  });

  it.each([
    [
      'declines',
      (ledger, attempt) => ledger.report({ kind: 'declined', attempt, reason: 'task-limit', idle: false }),
    ],
    ['does not answer', (ledger) => ledger.wait(10_000)],
  ])('releases all and spends no retry when a member %s', (_, act) => {
    const ledger = given();
    const [first, second] = ledger.place(ledger.submit({ gang: 2 }), 'a', 'b');
    ledger.report({ kind: 'admitted', attempt: first, port: 1 });
    act(ledger, second);
    expect(ledger.cluster.attempts.size).toBe(0);
    expect(ledger.last('gang.settled').verdict).toEqual({ outcome: 'REQUEUED' });
    expect(ledger.all('node.paused').map(({ node }) => node)).toEqual(['b']);
  });

  it('stops together, and restarts only when every member is gone', () => {
    const ledger = given();
    const job = ledger.submit({ gang: 2, retries: 1 });
    const [first, second] = ledger.start(job, 'a', 'b');
    ledger.end(first, { exitCode: 1 });
    expect(ledger.last('attempt.stopping')).toMatchObject({ attempt: second, reason: 'GANG_STOPPED' });
    expect(ledger.rejection(() => ledger.place(job, 'a', 'a'))).toBe('not-waiting');
    ledger.restart();
    ledger.end(second, { reason: 'STOPPED' });
    expect(ledger.last('gang.settled').verdict).toMatchObject({ outcome: 'REQUEUED', spends: 'retry' });
    ledger.wait(1000);
    for (const attempt of ledger.start(job, 'a', 'a')) ledger.end(attempt);
    expect(ledger.last('job.ended')).toMatchObject({ state: 'SUCCEEDED', tasks: { succeeded: 2 } });
  });

  it('blames the lost node, not the member that failed for want of its peer', () => {
    const ledger = given();
    const [first] = ledger.start(ledger.submit({ gang: 3 }), 'a', 'b', 'b');
    ledger.end(first, { exitCode: 1 });
    ledger.lose('b');
    expect(ledger.last('gang.settled').verdict).toEqual({ outcome: 'REQUEUED', spends: 'loss' });
  });
});

it('refuses work past the backlog as busy, until some has ended', () => {
  const ledger = given({ backlogBytes: 3000 });
  const [job] = [ledger.submit(), ledger.submit()];
  expect(ledger.rejection(() => ledger.submit())).toBe('busy');
  ledger.cancel(job);
  expect(ledger.submit()).toMatch(/^j/);
});
