import { describe, expect, it } from 'vitest';
import { Scenario } from '../scenario.js';
import { cancelJob } from './cancel.js';
import { MAX_LOSSES } from './verdict.js';

const MIB = 2 ** 20;

function given(rules = {}) {
  const s = new Scenario(rules);
  s.join('a');
  s.join('b');
  return s;
}
const cancel = (s, job) => s.run((context) => cancelJob(context, s.cluster.jobs.get(job), 'requested'));

describe('a task', () => {
  it('holds its resources until it ends, and its job then leaves the state', () => {
    const s = given();
    const job = s.submit({ cpu: 3, array: 2 });
    const [first] = s.start(job, 'a');
    expect(s.rejection(() => s.place(job, 'a'))).toBe('no-room');
    s.end(first);
    s.end(s.start(job, 'a')[0]);
    expect(s.last('job.ended')).toMatchObject({ state: 'SUCCEEDED', tasks: { total: 2, succeeded: 2 } });
    expect([
      s.cluster.jobs.size,
      s.cluster.nodes.get('a').used.cpuMillis,
      s.cluster.backlog.totalBytes,
    ]).toEqual([0, 0, 0]);
  });

  it('is placed once, however many schedulers propose it', () => {
    const s = given();
    const job = s.submit();
    s.place(job, 'a');
    expect(s.propose({ kind: 'task', job, seat: { node: 'b' } })).toBe('not-waiting');
    expect(s.propose({ kind: 'task', job, task: 0, seat: { node: 'b' } })).toBe('not-waiting');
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
    const s = new Scenario();
    s.join('a', offer);
    const id = s.submit(job);
    expect(s.rejection(() => s.place(id, 'a'))).toBe(code);
  });

  it('is retried as often as asked, and then fails with the first final ending', () => {
    const s = given();
    const job = s.submit({ retries: 1 });
    s.end(s.start(job, 'a')[0], { exitCode: 2 });
    s.end(s.start(job, 'b')[0], { exitCode: 3 });
    expect(s.all('attempt.ended').map(({ number, verdict }) => [number, verdict.outcome])).toEqual([
      [1, 'REQUEUED'],
      [2, 'FAILED'],
    ]);
    expect(s.last('job.ended')).toMatchObject({ state: 'FAILED', failure: { exitCode: 3, node: 'b' } });
  });

  it('survives lost nodes on a budget apart from its retries', () => {
    const s = given();
    const job = s.submit();
    for (let loss = 0; loss <= MAX_LOSSES; loss++) {
      expect(s.cluster.jobs.has(job)).toBe(true);
      s.start(job, 'a');
      s.kill('a');
      s.join('a');
    }
    expect(s.last('job.ended').failure).toMatchObject({ reason: 'NODE_LOST' });
  });

  it('spends nothing on a decline, which is not even counted as an attempt', () => {
    const s = given();
    const job = s.submit();
    s.report({ kind: 'declined', attempt: s.place(job, 'a')[0], reason: 'task-limit', idle: false });
    expect(s.last('attempt.ended').verdict).toEqual({ outcome: 'REQUEUED' });
    expect(s.rejection(() => s.place(job, 'a'))).toBe('node-paused');
    s.place(job, 'b');
    expect(s.last('attempt.placed').number).toBe(1);
  });

  it('is ended by no node but its own', () => {
    const s = given();
    const [attempt] = s.start(s.submit(), 'a');
    const report = { kind: 'ended', attempt, reason: 'EXITED', exitCode: 0 };
    expect(s.after(() => s.say('b', { kind: 'attempt', viewVersion: 1, report }))).toEqual([]);
  });
});

describe('cancelling', () => {
  it('ends waiting tasks at once, and keeps resources until the process is gone', () => {
    const s = given();
    const job = s.submit({ array: 1000 });
    const [attempt] = s.start(job, 'a');
    expect(s.after(() => cancel(s, job))).toEqual(['job.cancelling', 'attempt.stopping']);
    const cause = s.cluster.position - 1;
    expect(s.cluster.nodes.get('a').used.cpuMillis).toBe(1000);
    expect(s.rejection(() => s.place(job, 'b'))).toBe('not-waiting');
    s.end(attempt, { reason: 'STOPPED', signal: 'SIGTERM' });
    expect(s.last('attempt.ended')).toMatchObject({ reason: 'CANCELLED', causePosition: cause });
    expect(s.last('job.ended')).toMatchObject({ state: 'CANCELLED', tasks: { cancelled: 1000 } });
  });

  it('releases a gang that was not cleared, without waiting for any worker', () => {
    const s = given();
    const job = s.submit({ gang: 2 });
    s.place(job, 'a', 'b');
    cancel(s, job);
    expect(s.all('attempt.ended').map(({ reason }) => reason)).toEqual(['CANCELLED', 'CANCELLED']);
    expect(s.last('job.ended')).toMatchObject({ state: 'CANCELLED', tasks: { cancelled: 2 } });
  });
});

describe('an at-most-once task', () => {
  it('is queued again while it cannot have started', () => {
    const s = given();
    const job = s.submit({ atMostOnce: true });
    s.place(job, 'a');
    s.kill('a');
    expect(s.last('attempt.ended').verdict.outcome).toBe('REQUEUED');
  });

  it('fails once it was cleared, even if no start was reported', () => {
    const s = given();
    s.report({ kind: 'admitted', attempt: s.place(s.submit({ atMostOnce: true }), 'a')[0] });
    s.join('a');
    expect(s.last('job.ended')).toMatchObject({ state: 'FAILED', failure: { reason: 'NODE_LOST' } });
  });
});

describe('escalation', () => {
  function reservations(s, job, peakMemoryBytes = 0, ...seats) {
    const sizes = [];
    while (s.cluster.jobs.has(job)) {
      const [first, ...others] = s.start(job, ...(seats.length ? seats : ['a']));
      sizes.push(s.last('attempt.placed').resources.memoryBytes / MIB);
      s.end(first, { reason: 'OOM', peakMemoryBytes });
      for (const other of others) s.end(other, { reason: 'STOPPED' });
    }
    return sizes;
  }

  it('doubles up to the largest worker, and then fails with the peak', () => {
    const s = given();
    expect(reservations(s, s.submit({ memory: '1500Mi' }), 1600 * MIB)).toEqual([1500, 3000, 6000, 8192]);
    expect(s.last('job.ended').failure.message).toContain('peak of 1.56Gi');
  });

  it("follows a ladder, skips rungs under the peak, and stops at the job's maximum", () => {
    const s = given({ memoryLadderBytes: [100, 200, 500].map((size) => size * MIB) });
    expect(reservations(s, s.submit({ memory: '64Mi', maxMemory: '1200Mi' }), 150 * MIB)).toEqual([
      64, 200, 500, 1000, 1200,
    ]);
  });

  it('stops where the whole gang still fits', () => {
    const s = given();
    expect(reservations(s, s.submit({ memory: '1Gi', gang: 4 }), 0, 'a', 'a', 'b', 'b')).toEqual([
      1024, 2048, 4096,
    ]);
  });

  it('ignores workers that the job cannot use', () => {
    const s = given();
    s.join('small', { labels: { size: 'small' }, resources: { cpuMillis: 1000, memoryBytes: 200 * MIB } });
    expect(reservations(s, s.submit({ memory: '64Mi', selector: 'size=small' }), 0, 'small')).toEqual([
      64, 128, 200,
    ]);
  });
});

describe('a gang', () => {
  it('is placed whole or not at all', () => {
    const s = given();
    const job = s.submit({ gang: 3, cpu: 3 });
    expect(s.rejection(() => s.place(job, 'a', 'b'))).toBe('not-whole');
    expect(s.rejection(() => s.place(job, 'a', 'b', 'a'))).toBe('no-room');
    const spread = s.submit({ gang: 2, strategy: 'STRICT_SPREAD' });
    expect(s.rejection(() => s.place(spread, 'a', 'a'))).toBe('wrong-strategy');
  });

  it("is cleared only when every member is admitted, with the leader's address and port", () => {
    const s = given();
    const [first, second] = s.place(s.submit({ gang: 2 }), 'b', 'a');
    expect(s.after(() => s.report({ kind: 'admitted', attempt: first, port: 4242 }))).toEqual([
      'attempt.admitted',
    ]);
    s.restart();
    s.report({ kind: 'admitted', attempt: second });
    expect(s.all('attempt.cleared').map(({ leader }) => leader)).toEqual(
      Array(2).fill({ address: 'b.lan', port: 4242 }),
    );
  });

  it.each([
    ['declines', (s, attempt) => s.report({ kind: 'declined', attempt, reason: 'task-limit', idle: false })],
    ['does not answer', (s) => s.wait(10_000)],
  ])('releases all and spends no retry when a member %s', (_, act) => {
    const s = given();
    const [first, second] = s.place(s.submit({ gang: 2 }), 'a', 'b');
    s.report({ kind: 'admitted', attempt: first, port: 1 });
    act(s, second);
    expect(s.cluster.attempts.size).toBe(0);
    expect(s.last('gang.settled').verdict).toEqual({ outcome: 'REQUEUED' });
    expect(s.all('node.paused').map(({ node }) => node)).toEqual(['b']);
  });

  it('stops together, and restarts only when every member is gone', () => {
    const s = given();
    const job = s.submit({ gang: 2, retries: 1 });
    const [first, second] = s.start(job, 'a', 'b');
    s.end(first, { exitCode: 1 });
    expect(s.last('attempt.stopping')).toMatchObject({ attempt: second, reason: 'GANG_STOPPED' });
    expect(s.rejection(() => s.place(job, 'a', 'a'))).toBe('not-waiting');
    s.restart();
    s.end(second, { reason: 'STOPPED' });
    expect(s.last('gang.settled').verdict).toEqual({ outcome: 'REQUEUED', spends: 'retry' });
    for (const attempt of s.start(job, 'a', 'a')) s.end(attempt);
    expect(s.last('job.ended')).toMatchObject({ state: 'SUCCEEDED', tasks: { succeeded: 2 } });
  });

  it('blames the lost node, not the member that failed for want of its peer', () => {
    const s = given();
    const [first] = s.start(s.submit({ gang: 3 }), 'a', 'b', 'b');
    s.end(first, { exitCode: 1 });
    s.kill('b');
    expect(s.last('gang.settled').verdict).toEqual({ outcome: 'REQUEUED', spends: 'loss' });
  });
});

it('refuses work past the backlog as busy, until some has ended', () => {
  const s = given({ backlogBytes: 3000 });
  const [job] = [s.submit(), s.submit()];
  expect(s.rejection(() => s.submit())).toBe('busy');
  cancel(s, job);
  expect(s.submit()).toMatch(/^j/);
});
