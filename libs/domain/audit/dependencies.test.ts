import { expect, it } from 'vitest';
import { audit, TestLedger } from '../testing/index.js';

/** A parent of two tasks. Each exit code ends one, and the rest run on. */
function withParent(...exitCodes) {
  const ledger = new TestLedger();
  ledger.join('a');
  const parent = ledger.submit({ array: 2 });
  const attempts = [...ledger.place(parent, 'a'), ...ledger.place(parent, 'a')];
  for (const [task, exitCode] of exitCodes.entries()) ledger.end(attempts[task], { exitCode });
  return { ledger, parent };
}

function submitForged(ledger, shape, spec) {
  const job = ledger.submit(shape);
  Object.assign(ledger.events.at(-1).data.spec, spec);
  return job;
}

const messagesOf = ({ events }) => audit(events).violations.map(({ message }) => message);

it.each([
  ['after', [0], /placed before \S+ has ended/],
  ['after', [0, 1], /placed before \S+ has succeeded/],
  ['afterAny', [1], /placed before \S+ has ended/],
  ['afterFailed', [0, 0], /placed before \S+ has failed/],
  ['afterEach', [], /placed before task 0 of \S+ has succeeded/],
  ['afterEach', [1, 0], /placed before task 0 of \S+ has succeeded/],
])('finds a task placed %s a parent with the exit codes %j', (condition, exitCodes, message) => {
  const { ledger, parent } = withParent(...exitCodes);
  ledger.place(submitForged(ledger, {}, { dependencies: { [condition]: [parent] } }), 'a');
  expect(messagesOf(ledger)).toEqual([expect.stringMatching(message)]);
});

it.each([
  ['after', [0]],
  ['afterAny', [1, 1]],
  ['afterFailed', [0]],
  ['afterEach', [0, 1]],
])('finds a job cancelled though it could run %s a parent with the exit codes %j', (condition, exitCodes) => {
  const { ledger, parent } = withParent(...exitCodes);
  const job = submitForged(ledger, {}, { dependencies: { [condition]: [parent] } });
  const dependency = { job: parent, condition, root: { job: parent, outcome: 'FAILED' } };
  ledger.record({
    type: 'job.cancelling',
    data: { job, project: 'default', reason: 'dependency', dependency },
  });
  expect(messagesOf(ledger)).toEqual([expect.stringMatching(/which does not rule it out/)]);
});

it.each([
  [[1, 0], '0', []],
  [[1, 0], '1', [expect.stringMatching(/retries task 1 of \S+, which has succeeded or not ended/)]],
  [[1], '0-1', [expect.stringMatching(/retries task 1 of/)]],
])('judges a retry after the exit codes %j of the tasks %s', (exitCodes, indexes, messages) => {
  const { ledger, parent } = withParent(...exitCodes);
  const retryOf = { job: parent, original: parent, originalTasks: 2 };
  submitForged(ledger, { array: `${indexes},${indexes}` }, { retryOf });
  expect(messagesOf(ledger)).toEqual(messages);
});

it('finds a job that runs past its throttle, or while it is held', () => {
  const { ledger } = withParent(0, 0);
  const job = submitForged(ledger, { array: 2 }, { maxRunning: 1 });
  ledger.place(job, 'a');
  ledger.events.push({ ...ledger.events.at(-1), type: 'job.held', data: { job, project: 'default' } });
  ledger.place(job, 'a');
  expect(messagesOf(ledger).filter((message) => message.startsWith('job'))).toEqual([
    `job ${job} is placed while it is held`,
    `job ${job} is placed past its throttle of 1`,
  ]);
});

it('counts work as unsettled only once nothing holds it back', () => {
  const { ledger, parent } = withParent(0);
  const [job] = [ledger.submit({ after: parent }), ledger.submit({ hold: true })];
  expect(audit(ledger.events).unsettled()).toEqual([]);
  ledger.finish(parent);
  expect(audit(ledger.events).unsettled()).toEqual([`job ${job} waits, though it fits on a`]);
});
