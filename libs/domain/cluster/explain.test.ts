import { describe, expect, it } from 'vitest';
import { tellCancellation, tellEnding } from '#contracts';
import { TestLedger } from '../testing/index.js';
import {
  groupCancellations,
  groupFailures,
  holdJob,
  nextStepsFor,
  removeGroup,
  summarizeAttempt,
  summarizeJob,
  tellAttempt,
  tellEnded,
  tellGroups,
  tellJob,
  tellWaits,
} from './index.js';

function ledgerWithNode() {
  const ledger = new TestLedger();
  ledger.join('a', { cpu: 100 });
  return ledger;
}

function detailOf(ledger: TestLedger, id: string) {
  const job = ledger.job(id);
  const state = ledger.all('job.ended').find((it) => it.job === id)?.state;
  return { ...summarizeJob(job), ...(state && { state }), spec: job.spec };
}

const told = (ledger: TestLedger, id: string, known = []) => tellJob(detailOf(ledger, id), known);
const nextFor = (ledger: TestLedger, id: string) =>
  nextStepsFor(detailOf(ledger, id)).map(({ command }) => command);

describe('a cancelled job', () => {
  it('says who and why, and not what failed before', () => {
    const ledger = ledgerWithNode();
    const id = ledger.submit({ array: 3 });
    ledger.end(ledger.start(id, 'a')[0], { exitCode: 1 });
    const [running] = ledger.start(id, 'a');
    ledger.actor = 'alice';
    ledger.cancel(id, { note: 'its data is wrong' });
    expect(told(ledger, id)).toMatch(/^The job is being cancelled by alice, who said "its data is wrong"/);
    ledger.end(running, { signal: 'SIGTERM' });
    expect(told(ledger, id)).toBe(
      'The job was cancelled at 2030-01-01 00:00:00 UTC by alice, who said "its data is wrong" (3 tasks: 1 failed, 2 cancelled).',
    );
  });

  it('says who removed its group', () => {
    const ledger = ledgerWithNode();
    ledger.createGroup({ name: 'g', bundles: [{ cpu: 1 }] });
    const id = ledger.submit({ group: 'g' });
    ledger.actor = 'bob';
    ledger.decide((context) => removeGroup(context, ledger.cluster.groups.get('g')));
    expect(told(ledger, id)).toMatch(/UTC because bob removed its group\.$/);
    expect(nextFor(ledger, id)).toEqual([]);
  });

  it('names the dependency, and the root of the chain', () => {
    const ledger = ledgerWithNode();
    const prepare = ledger.submit();
    const train = ledger.submit({ after: prepare });
    const report = ledger.submit({ after: train });
    ledger.end(ledger.start(prepare, 'a')[0], { exitCode: 1 });
    expect(told(ledger, report, [{ id: prepare, name: 'prepare', state: 'FAILED' }])).toContain(
      `because its dependency ${train} was cancelled when prepare (${prepare}) failed.`,
    );
    expect(nextFor(ledger, report)).toEqual([`berth why ${prepare}`]);
  });

  it.each([
    ['after', 'FAILED', 'RUNNING', false, 'because a task of its dependency p failed'],
    ['after', 'CANCELLED', 'CANCELLED', false, 'because its dependency p was cancelled'],
    ['afterEach', 'FAILED', 'RUNNING', true, 'because the same task of its dependency p failed'],
    [
      'afterFailed',
      'SUCCEEDED',
      'SUCCEEDED',
      false,
      'because its dependency p succeeded, and it was to run only after a failure',
    ],
  ])('tells %s that met %s', (condition, outcome, state, partial, expected) => {
    const dependency = { job: 'p', condition, root: { job: 'p', outcome } };
    expect(tellCancellation({ reason: 'dependency', dependency, partial }, [{ id: 'p', state }])).toBe(
      expected,
    );
  });

  it('has failed if its limit of failures stopped it', () => {
    const ledger = ledgerWithNode();
    const id = ledger.submit({ array: 5, maxFailures: 1 });
    ledger.end(ledger.start(id, 'a')[0], { exitCode: 1 });
    expect(told(ledger, id)).toBe(
      'The job failed (5 tasks: 1 failed, 4 cancelled). It was stopped at its limit of 1 failed task (--max-failures).',
    );
    expect(nextFor(ledger, id)).toEqual([
      `berth tasks ${id} --failed`,
      `berth logs ${id} --task 0`,
      `berth retry ${id}`,
    ]);
  });
});

describe('a job that waits for something other than room', () => {
  const waitsOf = (ledger: TestLedger, id: string, isShown = () => true) =>
    tellWaits(ledger.job(id), isShown);

  it('names its first parents, with their states', () => {
    const ledger = ledgerWithNode();
    const parents = [{ name: 'prepare' }, { hold: true }, {}, {}, {}].map((job) => ledger.submit(job));
    const [first, second, third] = parents;
    ledger.start(first, 'a');
    const id = ledger.submit({ after: parents, afterAny: third });
    expect(waitsOf(ledger, id)).toEqual([
      `It waits for prepare (${first}, running), ${second} (held), ${third} (waiting) and 2 other jobs to succeed; and for ${third} (waiting) to end.`,
    ]);
    expect(waitsOf(ledger, id, () => false).join()).not.toMatch(/prepare|running|held/);
  });

  it('tells each wait of its tasks', () => {
    const ledger = ledgerWithNode();
    const parent = ledger.submit({ array: 5 });
    const id = ledger.submit({ array: 5, afterEach: parent, maxRunning: 1, retries: 1 });
    for (let task = 0; task < 3; task++) ledger.end(ledger.start(parent, 'a')[0]);
    ledger.end(ledger.start(id, 'a')[0], { exitCode: 1 });
    ledger.start(id, 'a');
    ledger.decide(() => holdJob(ledger.job(id)));
    expect(waitsOf(ledger, id)).toEqual([
      'It is held, so no more of it starts.',
      `2 tasks wait for ${parent} (waiting) to succeed, task by task.`,
      '1 task waits because at most 1 may run at once (--max-running).',
      '1 task waits to be retried after a failure, from 00:00:01 UTC.',
    ]);
    expect(nextFor(ledger, id)).toEqual([`berth release ${id}`]);
  });
});

describe("an array's tasks", () => {
  const task = (index, fields) => ({ index, node: 'a', exitCode: null, ...fields });
  const exit = (index, exitCode, node = 'a') => task(index, { reason: 'EXITED', exitCode, node });
  const summariesOf = (tasks, total = tasks.length) => tellGroups(groupFailures(tasks), total, 'failed');

  it('are grouped by cause, the commonest first', () => {
    const timeout = { reason: 'TIMEOUT', signal: 'SIGTERM', message: 'ran past its timeout of 1s' };
    const overrun = (index) => task(index, { reason: 'OOM', message: `it reached a peak of ${index}Gi` });
    expect(
      summariesOf([
        exit(0, 2),
        task(1, timeout),
        task(2, timeout),
        overrun(4),
        overrun(6),
        exit(7, 1),
        exit(8, 1),
        exit(12, 1, 'b'),
      ]),
    ).toEqual([
      'Tasks 7-8 and 12 exited with code 1.',
      'Tasks 1-2 ran past their timeout of 1s on a.',
      'Tasks 4 and 6 were killed for memory on a (task 4: it reached a peak of 4Gi).',
      'Task 0 exited with code 2 on a.',
    ]);
  });

  it('take a few lines, however many they are', () => {
    const summaries = summariesOf(
      Array.from({ length: 1000 }, (_, index) => exit(index, 1 + (index % 50))),
      5000,
    );
    expect(summaries).toHaveLength(9);
    expect(summaries[0]).toMatch(/^20 tasks \(0, 50, .*550, …\) exited with code 1 on a\.$/);
    expect(summaries[8]).toBe('4840 more failed tasks are not shown here.');
  });

  it("keep the user's own words when they are several", () => {
    const cancellation = { reason: 'requested', by: 'its', note: 'was its fault', partial: true };
    const [group] = groupCancellations([task(1, { cancellation }), task(3, { cancellation })], []);
    expect(group.summary).toBe('Tasks 1 and 3 were cancelled by its, who said "was its fault".');
  });
});

describe('an attempt', () => {
  const ended = { task: 2, number: 1, node: 'a', resources: {}, position: 95, causePosition: 52 };

  it('has its positions told only on request', () => {
    const exited = { ...ended, reason: 'EXITED', exitCode: 3 };
    expect(tellEnded(exited)).toBe('Attempt 1 on a exited with code 3.');
    expect(tellEnded(exited, { indexed: true, positions: true })).toMatch(
      /^Task 2, attempt 1 .* position 95 .* 52\.$/,
    );
  });

  it.each([
    ['ran past its timeout of 1s', 'ran past its timeout of 1s on a'],
    ['ran past its timeout of 1s; the disk is full', 'ran past its timeout of 1s on a: the disk is full'],
    [undefined, 'ran past its timeout on a'],
  ])('has a timeout told once, given the message %s', (message, expected) => {
    expect(tellEnding({ ...ended, reason: 'TIMEOUT', message })).toBe(expected);
  });

  it('says in words why it is being stopped', () => {
    const ledger = ledgerWithNode();
    const id = ledger.submit();
    ledger.start(id, 'a');
    ledger.drain('a', { deadline: '1s' });
    ledger.wait(1000);
    expect(tellAttempt(summarizeAttempt(ledger.attemptsOf(id)[0]), ledger.nowMs)).toBe(
      'Attempt 1 on a is being stopped because its node is draining.',
    );
  });
});
