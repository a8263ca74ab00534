import { expect, it } from 'vitest';
import { liveStateOf, TestLedger } from '../../testing/index.js';
import { resultsOf, retireNode, summarizeJob, tellDelivery, tellGaps, tellUnstored } from '../index.js';

const digest = (letter) => letter.repeat(64);
const stored = (letter, files = 1) => ({ stored: { digest: digest(letter), files, bytes: 1024 * files } });
const kept = { kept: { path: '/kept/a1', forMs: 60_000, cause: 'they are too large' } };

function submitted(request = {}) {
  const ledger = new TestLedger({ retryBackoffMs: 0 });
  for (const node of 'ab') ledger.join(node);
  const id = ledger.submit(request);
  const job = ledger.cluster.jobs.get(id);
  /** Runs the next task on the node a, to an end that its worker saw. */
  const run = (ending) => {
    const [attempt] = ledger.start(id, 'a');
    ledger.end(attempt, { startedAtMs: ledger.nowMs, endedAtMs: ledger.nowMs, ...ending });
  };
  return { ledger, id, job, run };
}

it('starts a task from its latest stored results, past attempts that stored none', () => {
  const { ledger, id, job, run } = submitted();
  expect(resultsOf(job, 0)).toBeUndefined();
  run({ reason: 'STOPPED', results: stored('a') });
  run({ reason: 'STOPPED', results: stored('b') });
  run({ reason: 'STOPPED', results: kept });
  run({ reason: 'STOPPED', results: { lost: 'the disk failed' } });
  run({ reason: 'LOST' });
  ledger.report({ kind: 'declined', attempt: ledger.place(id, 'b')[0], reason: 'load', idle: false });
  expect(resultsOf(job, 0)).toBe(digest('b'));
  const before = liveStateOf(ledger.cluster);
  ledger.restart();
  expect(liveStateOf(ledger.cluster)).toEqual(before);
});

it('gives each member of a gang its own results, and keeps them out of its failure', () => {
  const { ledger, id, job } = submitted({ gang: 2, retries: 1 });
  const round = (letters) =>
    ledger
      .start(id, 'a', 'b')
      .forEach((attempt, task) =>
        ledger.end(attempt, { exitCode: 1, outputBytes: 5, results: stored(letters[task]) }),
      );
  round('ab');
  expect([0, 1].map((task) => resultsOf(job, task))).toEqual([digest('a'), digest('b')]);
  expect(job.delivery).toEqual({ outputBytes: 10 });
  round('cd');
  expect(job.delivery).toEqual({ outputBytes: 20, resultTasks: 2, resultFiles: 2, resultBytes: 2048 });
  expect(job.results).toBeUndefined();
  for (const type of ['gang.settled', 'job.ended'] as const)
    expect(ledger.last(type).failure).toEqual({ task: 0, node: 'a', reason: 'EXITED', exitCode: 1 });
});

it('sums the output of every attempt, and the last results of each task that has its outcome', () => {
  const { ledger, id, job, run } = submitted({ array: 6 });
  run({ exitCode: 0 });
  expect(summarizeJob(job).delivery).toBeUndefined();
  run({ reason: 'STOPPED', outputBytes: 100, results: stored('a', 7) });
  run({ exitCode: 0, outputBytes: 50, lostOutputBytes: 20, results: stored('b', 2) });
  run({ exitCode: 1, results: kept });
  run({ exitCode: 0, results: { lost: 'the disk failed' } });
  run({ reason: 'STOPPED', results: { lost: 'the disk failed' } });
  run({ exitCode: 0 });
  expect(job.results).toBeUndefined();
  run({ reason: 'STOPPED', results: stored('c') });
  ledger.cancel(id);
  expect(summarizeJob(job).delivery).toEqual({
    outputBytes: 150,
    lostOutputBytes: 20,
    resultTasks: 2,
    resultFiles: 3,
    resultBytes: 3072,
    keptTasks: 1,
    lostResultTasks: 1,
  });
  expect(tellDelivery(summarizeJob(job))).toEqual([
    'In all, nodes could not keep 20B of output.',
    'The results of 1 task were left on nodes.',
    'The results of 1 task are lost.',
    `Results: 3 files (3Ki) from 2 tasks. Get them with "berth fetch ${id}".`,
  ]);
});

it('does not take a node as idle while it keeps results', () => {
  const { ledger, run } = submitted();
  run({ exitCode: 0, results: kept });
  ledger.restart();
  ledger.wait(59_000);
  expect(() => ledger.drain('a', { reason: 'idle' })).toThrow(
    'a keeps results that could not be stored, until 2030-01-01T00:01:00.000Z',
  );
  ledger.drain('a');
  const retire = () => ledger.decide((context) => retireNode(context, 'a', true));
  expect(ledger.rejection(retire)).toBe('node-busy');
  ledger.wait(1000);
  expect(ledger.after(retire)).toContain('node.retired');
});

it('tells where results are kept, and until when', () => {
  const { ledger, run } = submitted();
  run({ exitCode: 0, lostOutputBytes: 2048, results: kept });
  const ended = { ...ledger.last('attempt.ended'), position: 1, recordedAtMs: ledger.nowMs };
  expect(tellUnstored(ended, ledger.nowMs)).toEqual([
    'Task 0, attempt 1: a could not keep 2Ki of its output.',
    'Task 0, attempt 1: its results were not stored (they are too large), and stay in /kept/a1 on a until 2030-01-01 00:01:00 UTC.',
  ]);
  expect(tellUnstored(ended, ledger.nowMs + 60_000)[1]).toContain('stayed in');
});

it('tells which bytes the limit has cut', () => {
  const gap = { task: 2, number: 1, stream: 'stderr', offset: 1024, bytes: 2048 } as const;
  expect(tellGaps([], 1)).toEqual([]);
  expect(tellGaps([gap, gap], 1)).toEqual([
    'Task 2, attempt 1: bytes 1024 to 3071 (2Ki) of its standard error are not stored.',
    expect.stringMatching(/^More gaps .*BERTH_OUTPUT_LIMIT/),
  ]);
});
