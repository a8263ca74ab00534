import { LIMITS } from '#contracts';
import { describe, expect, it } from 'vitest';
import { TestLedger } from '../../testing/index.js';
import {
  enforceDeadlines,
  retireNode,
  summarizeAttempt,
  summarizeJob,
  tellAttempt,
  tellJob,
} from '../index.js';

const LAPSED_MS = 125_000;

function given(job = {}, rules = {}) {
  const ledger = new TestLedger(rules);
  for (const node of 'ab') ledger.join(node, {}, { lock: `lock-${node}` });
  const id = ledger.submit(job);
  const [attempt, peer] = ledger.start(id, ...(job.gang ? 'ab' : 'a'));
  return { ledger, id, attempt, peer, job: ledger.cluster.jobs.get(id) };
}
const rejoin = (ledger, hello) => ledger.join('a', {}, { lock: 'lock-a', ...hello });

describe('an attempt on a node that dies unheard', () => {
  it('holds its task back until its lease must have lapsed, across a restart', () => {
    const { ledger, id } = given();
    expect(ledger.after(() => ledger.cutOff('a'))).toEqual(['node.died', 'attempt.lost']);
    ledger.restart();
    expect(ledger.after(() => ledger.wait(120_000))).toEqual([]);
    expect(ledger.rejection(() => ledger.place(id, 'b'))).toBe('not-waiting');
    ledger.wait(5000);
    expect(ledger.last('attempt.ended')).toMatchObject({
      evidence: 'lease-lapsed',
      verdict: { spends: 'loss' },
    });
    expect(ledger.place(id, 'b')).toHaveLength(1);
  });

  it.each([
    [{ lease: '15s' }, {}, 15_000],
    [{}, { leaseMs: 30_000 }, 30_000],
  ])("has its job's lease, or else the cluster's: %j %j", (job, rules, leaseMs) => {
    const { ledger } = given(job, rules);
    ledger.cutOff('a');
    expect(ledger.after(() => ledger.wait(leaseMs))).toEqual([]);
    expect(ledger.after(() => ledger.wait(2100))).toEqual(['attempt.ended']);
  });

  it.each([3_600_000, -3_600_000])(
    'waits one whole lease again when the clock has jumped by %i ms',
    (stepMs) => {
      const { ledger } = given();
      ledger.cutOff('a');
      const jumpedAtMs = (ledger.nowMs += stepMs);
      const enforce = () =>
        ledger.after(() => ledger.decide((context) => enforceDeadlines(context, jumpedAtMs)));
      expect(enforce()).toEqual([]);
      ledger.nowMs += LAPSED_MS;
      expect(enforce()).toEqual(['attempt.ended']);
    },
  );

  it('ends at once if its job allows overlap, or if it was never cleared to start', () => {
    const { ledger } = given({ allowOverlap: true });
    ledger.place(ledger.submit({ atMostOnce: true }), 'a');
    expect(ledger.after(() => ledger.cutOff('a'))).toEqual(['node.died', 'attempt.ended', 'attempt.ended']);
  });

  it('goes on if its worker returns with it, and ends if it returns without', () => {
    const { ledger, attempt } = given();
    const [other] = ledger.start(ledger.submit(), 'a');
    ledger.cutOff('a');
    expect(rejoin(ledger, { active: [attempt] })).toEqual([]);
    expect(ledger.all('attempt.found')).toMatchObject([{ attempt }]);
    expect(ledger.all('attempt.ended')).toMatchObject([{ attempt: other, evidence: 'worker-returned' }]);
    expect(ledger.after(() => ledger.wait(LAPSED_MS))).toEqual([]);
  });

  it('is killed before its worker may return, once it has been given up', () => {
    const { ledger, attempt } = given();
    ledger.cutOff('a');
    ledger.wait(LAPSED_MS);
    expect(rejoin(ledger, { active: [attempt] })).toEqual([attempt]);
  });

  it('ends when the node is retired, but not by one who retires only what is empty', () => {
    const { ledger } = given();
    ledger.cutOff('a');
    expect(ledger.rejection(() => ledger.decide((context) => retireNode(context, 'a', true)))).toBe(
      'node-busy',
    );
    ledger.decide((context) => retireNode(context, 'a'));
    expect(ledger.last('attempt.ended')).toMatchObject({
      evidence: 'retired',
      verdict: { outcome: 'REQUEUED' },
    });
  });

  it('is not said to be cancelled while it may run, and is stopped if it is found', () => {
    const { ledger, id, attempt, job } = given();
    ledger.cutOff('a');
    expect(ledger.after(() => ledger.cancel(id, { force: true }))).toEqual([
      'job.cancelling',
      'attempt.stopping',
    ]);
    expect(tellJob(summarizeJob(job))).toContain('1 task may still run on a dead node');
    expect(tellAttempt(summarizeAttempt([...job.attempts][0]), ledger.nowMs)).toMatch(
      /may still run.* is stopped if the worker returns.* in 2m2s/,
    );
    rejoin(ledger, { active: [attempt] });
    ledger.end(attempt, { reason: 'STOPPED', signal: 'SIGKILL' });
    expect(ledger.last('job.ended').state).toBe('CANCELLED');
  });

  it('keeps its gang from starting again, whatever becomes of the other members', () => {
    const { ledger, peer } = given({ gang: 2 });
    ledger.cutOff('a');
    expect(ledger.after(() => ledger.end(peer, { exitCode: 1 }))).toEqual([
      'attempt.ended',
      'attempt.stopping',
    ]);
    ledger.wait(LAPSED_MS);
    expect(ledger.last('gang.settled').verdict).toEqual({ outcome: 'REQUEUED', spends: 'loss' });
  });
});

describe('a worker with a copy of the folder', () => {
  it('is refused while the node lives, whatever generation it claims', () => {
    const { ledger } = given();
    expect(ledger.rejection(() => rejoin(ledger, { lock: 'copy', generation: 99 }))).toBe('name-taken');
  });

  it('may have the dead node, but cannot speak for what was lost on it', () => {
    const { ledger, attempt } = given();
    ledger.cutOff('a');
    expect(rejoin(ledger, { lock: 'copy', active: [attempt] })).toEqual([attempt]);
    expect(ledger.after(() => rejoin(ledger, { lock: 'copy', finished: [attempt] }))).toEqual([
      'node.registered',
    ]);
    expect(ledger.after(() => ledger.end(attempt, { reason: 'LOST' }))).toEqual([]);
    expect(ledger.after(() => ledger.lose('a'))).toEqual(['node.died']);
    expect(ledger.after(() => rejoin(ledger, { active: [attempt] }))).toEqual([
      'node.registered',
      'attempt.found',
    ]);
  });
});

it('takes a result from the journal of a machine that has rebooted, and waits for the lease of the rest', () => {
  const { ledger, attempt, id } = given({ atMostOnce: true });
  const [interrupted] = ledger.start(ledger.submit(), 'a');
  ledger.cutOff('a');
  rejoin(ledger, { lock: 'next boot', finished: [attempt, interrupted], completed: [attempt] });
  ledger.end(attempt);
  expect(ledger.last('job.ended')).toMatchObject({ job: id, state: 'SUCCEEDED' });
  expect([...ledger.cluster.lost].map((lost) => lost.id)).toEqual([interrupted]);
});

it('takes back at once a worker that has lost its journal, and starts nothing twice for it', () => {
  const { ledger } = given();
  ledger.place(ledger.submit(), 'a');
  rejoin(ledger, { journal: 'new' });
  expect(ledger.all('attempt.ended').map(({ evidence }) => evidence)).toEqual([
    'worker-returned',
    'worker-returned',
  ]);
});

it.each([
  ['its node has died', true, {}],
  ['its journal was replaced', false, { journal: 'old' }],
])('takes no delayed hello for word that a task is gone, after %s', (_, isDead, hello) => {
  const { ledger } = given();
  const delayed = () => rejoin(ledger, { generation: 0, connection: 'delayed', ...hello });
  if (isDead) ledger.cutOff('a');
  expect(ledger.rejection(delayed)).toBe('unavailable');
  if (!isDead) ledger.cutOff('a');
  ledger.wait(LAPSED_MS);
  expect(ledger.after(delayed)).toEqual(['node.registered']);
});

it('takes no delayed hello for word that a task is gone, after a copy of its worker has come and gone', () => {
  const { ledger } = given();
  const { generation } = ledger.last('node.registered');
  rejoin(ledger, { active: [...ledger.cluster.attempts.keys()] });
  ledger.cutOff('a');
  rejoin(ledger, { lock: 'copy' });
  ledger.cutOff('a');
  expect(ledger.rejection(() => rejoin(ledger, { generation, connection: 'delayed' }))).toBe('unavailable');
});

it('keeps an unanswered attempt where it is, unless it was never sent', () => {
  const { ledger } = given();
  const [attempt] = ledger.place(ledger.submit(), 'a');
  expect(ledger.after(() => ledger.say('a', { kind: 'unacknowledged', attempt, viewVersion: 1 }))).toEqual([
    'node.paused',
  ]);
  expect(ledger.after(() => ledger.say('a', { kind: 'never-sent', attempt }))).toEqual(['attempt.ended']);
});

it('puts no more attempts on a node than its worker could list when it reconnects', () => {
  const ledger = new TestLedger();
  ledger.join('a', { maxTasks: 100_000 });
  const job = ledger.submit({ cpu: 0, array: LIMITS.attemptsPerNode + 1 });
  const place = (task) => ledger.propose({ kind: 'tasks', job, task, placements: [{ node: 'a' }] });
  for (let task = 0; task < LIMITS.attemptsPerNode; task++) place(task);
  expect(place(LIMITS.attemptsPerNode)).toBe('task-limit');
  const longestId = `"a${Number.MAX_SAFE_INTEGER}-abcdef",`;
  expect(LIMITS.specBytes + LIMITS.attemptsPerNode * longestId.length).toBeLessThan(
    LIMITS.requestBytes - 4096,
  );
});

describe('a kill', () => {
  const killInMs = (ledger) => ledger.last('attempt.stopping').killAtMs - ledger.nowMs;

  it("comes within the cluster's limit on grace, and at once by force", () => {
    const { ledger, id } = given({ grace: '365d' });
    ledger.cancel(id);
    expect(killInMs(ledger)).toBe(3_600_000);
    ledger.cancel(id, { force: true });
    expect(killInMs(ledger)).toBe(0);
  });

  it('is sent by force, once, though a jump of the clock has made it look overdue', () => {
    const { ledger, id } = given({ grace: '1h' });
    ledger.cancel(id);
    ledger.nowMs += 86_400_000;
    const force = () => ledger.after(() => ledger.cancel(id, { force: true }));
    expect([force(), force()]).toEqual([['attempt.stopping'], []]);
    expect(killInMs(ledger)).toBeLessThan(0);
  });

  it('is brought forward by a cancel that follows a drain', () => {
    const { ledger, id } = given({ grace: '1s' });
    ledger.drain('a', { deadline: '60s', grace: '58s' });
    ledger.wait(2000);
    expect(killInMs(ledger)).toBe(58_000);
    ledger.cancel(id);
    expect(killInMs(ledger)).toBe(1000);
  });

  it('is not brought forward by a member of the gang that has saved and gone', () => {
    const { ledger, attempt } = given({ gang: 2, grace: '1s' });
    ledger.drain('a', { deadline: '60s', grace: '60s' });
    expect(ledger.after(() => ledger.end(attempt, { reason: 'STOPPED' }))).toEqual(['attempt.ended']);
  });

  it("follows SIGTERM by each job's own grace, as far as a drain's deadline allows", () => {
    const { ledger, id: slow } = given({ grace: '2m' });
    const [middling, quick] = ['45s', '1s'].map((grace) => ledger.submit({ grace }));
    for (const job of [middling, quick]) ledger.start(job, 'a');
    const signalled = () => ledger.all('attempt.stopping').map(({ job }) => job);
    ledger.drain('a', { deadline: '65s' });
    expect(signalled()).toEqual([slow]);
    ledger.wait(20_000);
    expect(signalled()).toEqual([slow, middling]);
    ledger.wait(15_000);
    expect(signalled()).toEqual([slow, middling, quick]);
  });
});

it.each([
  ['slow', -30 * 864e5, 8000, 8000],
  ['fast', 30 * 864e5, 8000, 8000],
  ['corrected meanwhile, on a worker that counts by it', -30 * 864e5, 30 * 864e5, 9000],
])(
  "keeps an attempt's times within the ledger's when its worker's clock is %s",
  (_, skewMs, ranMs, countedMs) => {
    const { ledger } = given();
    const [attempt] = ledger.place(ledger.submit(), 'a');
    const startedAtMs = ledger.nowMs + skewMs;
    ledger.report({ kind: 'started', attempt, startedAtMs });
    ledger.wait(9000);
    ledger.end(attempt, { exitCode: 0, startedAtMs, endedAtMs: startedAtMs + ranMs });
    const ended = ledger.last('attempt.ended');
    expect([ended.startedAtMs, ended.endedAtMs]).toEqual([ended.placedAtMs, ended.placedAtMs + countedMs]);
  },
);
