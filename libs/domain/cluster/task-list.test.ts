import { describe, expect, it } from 'vitest';
import { parseIndexes } from '#contracts';
import { TestLedger } from '../testing/index.js';
import { IndexRanges, pickLiveTasks, pickTasks, statesOfEnded, summarizeTask } from './index.js';

function ledgerWithNodes(rules = {}) {
  const ledger = new TestLedger(rules);
  for (const node of ['a', 'b']) ledger.join(node, { cpu: 100 });
  return ledger;
}

function listed(ledger: TestLedger, id: string, choice = {}) {
  const job = ledger.job(id);
  const whole = { from: 0, limit: 100, ...choice };
  const picked = ledger.ended.has(id)
    ? pickTasks(statesOfEnded(job.tasks), whole)
    : pickLiveTasks(job, whole);
  return picked.map((task) => {
    const ended = ledger.all('attempt.ended').findLast((it) => it.job === id && it.task === task.index);
    return summarizeTask(task, { ended, cancellation: task.isCancelled ? job.cancellation : undefined }, []);
  });
}

const indexesIn = (tasks) => tasks.map(({ index }) => index);

describe('an array in every state', () => {
  const ledger = ledgerWithNodes();
  const id = ledger.submit({ array: '10-16', retries: 1 });
  ledger.end(ledger.start(id, 'a')[0]);
  ledger.end(ledger.start(id, 'a')[0], { exitCode: 3 });
  ledger.wait(60_000);
  ledger.end(ledger.start(id, 'b')[0], { signal: 'SIGSEGV', peakMemoryBytes: 9 });
  ledger.start(id, 'a');
  ledger.start(id, 'b');
  ledger.end(ledger.start(id, 'a')[0], { exitCode: 4 });
  ledger.cancel(id, { tasks: '13,16', note: 'a typo' });

  it('has a row for each task, with its latest attempt', () => {
    const rows = listed(ledger, id).map((it) => [
      it.index,
      it.state,
      it.exitCode,
      it.node,
      it.attempts,
      it.cause,
    ]);
    expect(rows).toEqual([
      [10, 'SUCCEEDED', 0, 'a', 1, undefined],
      [11, 'FAILED', null, 'b', 2, 'was killed by SIGSEGV'],
      [12, 'RUNNING', null, 'a', 1, undefined],
      [13, 'RUNNING', null, 'b', 1, 'is being cancelled by test, who said "a typo"'],
      [14, 'PENDING', 4, 'a', 1, 'waits to be retried; its last attempt exited with code 4'],
      [15, 'PENDING', null, null, 0, 'waits for a node'],
      [16, 'CANCELLED', null, null, 0, 'was cancelled by test, who said "a typo"'],
    ]);
  });

  it.each([
    [{ states: ['PENDING', 'FAILED'] }, [11, 14, 15]],
    [{ states: ['RUNNING'], from: 13 }, [13]],
    [{ among: IndexRanges.parse('0-10,14-99'), limit: 3 }, [10, 14, 15]],
    [{ among: IndexRanges.parse('10-12'), from: 13 }, []],
  ])('is filtered by %j', (choice, expected) => {
    expect(indexesIn(listed(ledger, id, choice))).toEqual(expected);
  });
});

it('says what each waiting task waits for', () => {
  const ledger = ledgerWithNodes();
  const parent = ledger.submit({ array: 3, maxRunning: 1 });
  const child = ledger.submit({ array: 3, afterEach: parent });
  ledger.end(ledger.start(parent, 'a')[0]);
  ledger.start(parent, 'a');
  const waitsOf = (id) => listed(ledger, id).map(({ waitsFor }) => waitsFor);
  expect(waitsOf(parent)).toEqual([undefined, undefined, 'max-running']);
  expect(waitsOf(child)).toEqual(['room', 'dependencies', 'dependencies']);
  expect(waitsOf(ledger.submit({ hold: true }))).toEqual(['release']);
});

it("gives a gang's members one state, and each its own ending", () => {
  const ledger = ledgerWithNodes();
  const id = ledger.submit({ gang: 3 });
  const [first, second, third] = ledger.start(id, 'a', 'a', 'b');
  const rows = () => listed(ledger, id).map(({ state, cause }) => `${state} ${cause}`);
  ledger.end(first);
  ledger.end(second, { exitCode: 7 });
  expect(rows()).toEqual([
    'RUNNING waits for the rest of its gang; it exited with code 0',
    'RUNNING waits for the rest of its gang; it exited with code 7',
    'RUNNING is being stopped with the rest of its gang',
  ]);
  ledger.end(third, { signal: 'SIGTERM' });
  expect(rows()).toEqual([
    'FAILED exited with code 0, but its gang failed',
    'FAILED exited with code 7',
    'FAILED was stopped with its gang',
  ]);
});

it('finds a page among more tasks than could be visited', () => {
  const all = IndexRanges.of([[0, 2 ** 50]]);
  const failed = IndexRanges.of([...parseIndexes('3,7'), [2 ** 49, 2 ** 49 + 1]]);
  const states = statesOfEnded({ all, failed, cancelled: new IndexRanges() });
  expect(indexesIn(pickTasks(states, { states: ['FAILED'], from: 0, limit: 9 }))).toEqual([3, 7, 2 ** 49]);
  expect(indexesIn(pickTasks(states, { from: 2 ** 40, limit: 2 }))).toEqual([2 ** 40, 2 ** 40 + 1]);
});
