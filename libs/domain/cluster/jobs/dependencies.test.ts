import { BerthError, commands, parse } from '#contracts';
import fc from 'fast-check';
import { expect, it } from 'vitest';
import { audit, TestLedger, TestPlanner } from '../../testing/index.js';

function site() {
  const ledger = new TestPlanner();
  ledger.join('a', { cpu: 64 });
  return ledger;
}

const running = (ledger, job) => (ledger.run(), ledger.attemptsOf(job).map(({ placed }) => placed.task));
const endTask = (ledger, job, task, exitCode) =>
  ledger.end(ledger.attemptsOf(job).find(({ placed }) => placed.task === task).id, { exitCode });
const stateOf = (ledger, job) =>
  ledger.all('job.ended').find((ended) => ended.job === job)?.state ??
  (running(ledger, job).length > 0 ? 'RUNNING' : 'PENDING');
const jobsOf = (objects) => objects.map((job) => ({ kind: 'Job', command: ['true'], ...job }));

const ENDS = {
  succeeded: (ledger, job) => endTask(ledger, job, 0, 0),
  failed: (ledger, job) => endTask(ledger, job, 0, 1),
  'was cancelled': (ledger, job) => (ledger.cancel(job), endTask(ledger, job, 0, 1)),
};

it.each([
  ['after', 'succeeded', 'RUNNING'],
  ['after', 'failed', 'CANCELLED'],
  ['after', 'was cancelled', 'CANCELLED'],
  ['afterAny', 'succeeded', 'RUNNING'],
  ['afterAny', 'failed', 'RUNNING'],
  ['afterAny', 'was cancelled', 'RUNNING'],
  ['afterFailed', 'succeeded', 'CANCELLED'],
  ['afterFailed', 'failed', 'RUNNING'],
  ['afterFailed', 'was cancelled', 'CANCELLED'],
  ['afterEach', 'succeeded', 'RUNNING'],
  ['afterEach', 'failed', 'CANCELLED'],
])('%s a job that %s is %s, whether it came before that end or after', (condition, end, state) => {
  const ledger = site();
  const parent = ledger.submit();
  const early = ledger.submit({ [condition]: parent, array: 1 });
  expect([stateOf(ledger, parent), stateOf(ledger, early)]).toEqual(['RUNNING', 'PENDING']);
  ledger.restart();
  ENDS[end](ledger, parent);
  const late = ledger.submit({ [condition]: parent, array: 1 });
  expect([stateOf(ledger, early), stateOf(ledger, late)]).toEqual([state, state]);
  expect(ledger.job(late).cancellation?.dependency).toEqual(ledger.job(early).cancellation?.dependency);
});

it('refuses a proposal for a blocked task', () => {
  const ledger = site();
  const job = ledger.submit({ after: ledger.submit() });
  expect(ledger.propose({ kind: 'tasks', job, task: 0, placements: [{ node: 'a' }] })).toBe('not-waiting');
});

it('gives up as soon as one task of the parent has failed for good, and not while it has retries', () => {
  const ledger = site();
  const parent = ledger.submit({ array: 2, retries: 1 });
  const job = ledger.submit({ after: parent });
  ledger.run();
  endTask(ledger, parent, 1, 1);
  expect(stateOf(ledger, job)).toBe('PENDING');
  ledger.wait(1000);
  ledger.run();
  endTask(ledger, parent, 1, 1);
  expect([stateOf(ledger, parent), stateOf(ledger, job)]).toEqual(['RUNNING', 'CANCELLED']);
});

it('cancels a chain of 10,000 in one decision, and tells each job its parent and the root', () => {
  const ledger = site();
  const chain = Array.from({ length: 10_000 }, (_, at) => ({
    name: `n${at}`,
    after: at ? [`n${at - 1}`] : [],
  }));
  const ids = ledger.apply(...jobsOf(chain.reverse())).map(({ name }) => name);
  const [last, parent, root] = [ids[0], ids[1], ids.at(-1)];
  ledger.run();
  endTask(ledger, root, 0, 1);
  expect(ledger.cluster.jobs.size).toBe(0);
  expect(ledger.job(last).cancellation).toMatchObject({
    reason: 'dependency',
    dependency: { job: parent, condition: 'after', root: { job: root, outcome: 'FAILED' } },
  });
});

it('follows two arrays index by index, once the whole parent has succeeded too', () => {
  const ledger = site();
  const [left, right, setup] = [
    ledger.submit({ array: 9 }),
    ledger.submit({ array: '1-4' }),
    ledger.submit(),
  ];
  const job = ledger.submit({ array: '1-4', afterEach: [left, right], after: setup });
  const next = ledger.submit({ array: '1-4', afterEach: job });
  ledger.run();
  for (const task of [1, 2, 3]) endTask(ledger, left, task, 0);
  endTask(ledger, right, 1, 0);
  endTask(ledger, right, 4, 1);
  expect(running(ledger, job)).toEqual([]);
  expect([...ledger.job(next).tasks.cancelled]).toEqual([4]);
  ledger.finish(setup);
  expect(running(ledger, job)).toEqual([1]);
  endTask(ledger, right, 3, 0);
  expect(running(ledger, job)).toEqual([1, 3]);
  endTask(ledger, job, 3, 0);
  expect(running(ledger, next)).toEqual([3]);
});

it('starts a task that follows many arrays when the last of them has done that index', () => {
  const ledger = site();
  const parents = Array.from({ length: 20 }, () => ledger.submit({ array: 2 }));
  const job = ledger.submit({ array: 2, afterEach: parents });
  ledger.run();
  for (const task of [1, 0]) {
    for (const at of parents.keys()) {
      expect(running(ledger, job)).not.toContain(task);
      endTask(ledger, parents[(at * 7) % 20], task, 0);
    }
    expect(running(ledger, job)).toContain(task);
  }
});

it('refuses for good a file that the queue could never hold', () => {
  const ledger = new TestLedger({ backlogBytes: 4096 });
  expect(ledger.rejection(() => ledger.apply(...jobsOf(Array(5).fill({}))))).toBe('too-large');
  const scattered = jobsOf(Array(5000).fill({ array: '0-1999998:2' }));
  expect(() => parse(commands.apply.input, { objects: scattered })).toThrow('objects: ranges with a step');
});

it.each([
  [
    [{ name: 'a', after: 'a' }],
    'objects[0]: a cycle of dependencies, in which each job waits for the next: a -> a',
  ],
  [
    [
      { name: 'x', after: 'a' },
      { name: 'a', after: 'b' },
      { name: 'b', afterAny: 'c' },
      { name: 'c', after: 'a' },
    ],
    ': a -> b -> c -> a',
  ],
  [[{ name: 'a' }, { name: 'a' }, { after: 'a' }], 'objects[2]: after: several of these jobs are named a'],
  [[{ name: 'a' }, { afterFailed: 'b' }], 'objects[1]: afterFailed: no job has the id or name b'],
  [
    [
      { name: 'a', array: 2 },
      { afterEach: 'a', array: 3 },
    ],
    'objects[1]: afterEach: a has no task 2',
  ],
])('submits nothing of the file %j', (jobs, message) => {
  const ledger = site();
  expect(() => ledger.apply(...jobsOf(jobs))).toThrow(message);
  expect(ledger.all('job.submitted')).toEqual([]);
});

const CONDITIONS = ['after', 'afterAny', 'afterFailed', 'afterEach'];
const TASKS = [0, 1, 2];

/** How each task of each job must end, by the manual. */
function expected(jobs) {
  const ends = [];
  for (const [at, { edges, fails }] of jobs.entries()) {
    const allows =
      (task) =>
      ([condition, parent]) =>
        ({
          after: ends[parent % at].every((end) => end === 'succeeded'),
          afterAny: true,
          afterFailed: ends[parent % at].includes('failed'),
          afterEach: ends[parent % at][task] === 'succeeded',
        })[condition];
    const outcome = (task) => (fails === task ? 'failed' : 'succeeded');
    ends.push(TASKS.map((task) => (at === 0 || edges.every(allows(task)) ? outcome(task) : 'cancelled')));
  }
  return ends;
}

it('ends every task of a random graph as the manual says, in whatever order tasks end and jobs arrive', () => {
  const edges = fc.array(fc.tuple(fc.constantFrom(...CONDITIONS), fc.nat()), { maxLength: 3 });
  const graph = fc.array(fc.record({ edges, fails: fc.nat(9), pause: fc.nat(4) }), {
    minLength: 2,
    maxLength: 9,
  });
  const property = fc.property(graph, fc.infiniteStream(fc.nat()), (jobs, choices) => {
    const ledger = site();
    const ids = [];
    const step = () => {
      ledger.run();
      const attempts = [...ledger.cluster.attempts.values()];
      const choice = choices.next().value;
      const { id, job, placed } = attempts[choice % attempts.length] ?? {};
      if (id) ledger.end(id, { exitCode: Number(jobs[ids.indexOf(job.id)].fails === placed.task) });
      if (choice % 7 === 0) ledger.restart();
      return id;
    };
    for (const [at, { edges, pause }] of jobs.entries()) {
      const under = (name) =>
        edges.flatMap(([it, parent]) => (it === name && at > 0 ? ids[parent % at] : []));
      ids.push(ledger.submit({ array: 3, ...Object.fromEntries(CONDITIONS.map((it) => [it, under(it)])) }));
      for (let left = pause; left > 0; left--) step();
    }
    while (step());
    expect(ids.map((id) => TASKS.map((task) => ledger.job(id).tasks.stateOf(task)))).toEqual(expected(jobs));
    expect([ledger.cluster.jobs.size, audit(ledger.events).violations]).toEqual([0, []]);
  });
  fc.assert(property, { seed: 1, numRuns: 300 });
});

it('refuses a parent that the caller may not know, with the cause that the lookup gave', () => {
  const ledger = site();
  ledger.parentsOf = () =>
    new Map([['train', new BerthError('ambiguous-job', 'several jobs are named train')]]);
  expect(() => ledger.submit({ after: 'train' })).toThrow('after: several jobs are named train');
});
