import { GPU_DRIVER, LIMITS } from '#contracts';
import { expect, it } from 'vitest';
import { holdersOf } from '../../replay/index.js';
import { liveStateOf, TestLedger } from '../../testing/index.js';
import { isEmpty, loadOf, nodeInfoOf, summarizeAttempt, tellAttempt } from '../index.js';

const gpu0 = { claim: 'gpu', request: 'gpu', driver: GPU_DRIVER, pool: 'a', device: 'gpu-0', gpuIndex: 0 };

/** One attempt on the node a, whose processes are gone. */
function storing(job = {}, shape = {}) {
  const ledger = new TestLedger();
  ledger.join('a', shape);
  const id = ledger.submit({ cpu: 4, ...job });
  const [attempt] = ledger.start(id, 'a');
  ledger.release(attempt);
  return { ledger, job: id, attempt, node: () => ledger.cluster.nodes.get('a') };
}

it('frees cores, memory, devices and the task slot at the release, and nothing more at the end', () => {
  const ledger = new TestLedger();
  ledger.join('a', { gpus: ['A100'], maxTasks: 1 });
  const node = () => ledger.cluster.nodes.get('a');
  const target = { node: 'a', devices: [gpu0], inventory: ledger.cluster.devices.versionFor(node()) };
  const [first, second, third] = [1, 2, 3].map(() => ledger.submit({ cpu: 4, memory: '16Gi', gpu: 1 }));
  const [attempt] = ledger.start(first, target);
  expect(ledger.after(() => [1, 2].map(() => ledger.release(attempt)))).toEqual(['attempt.released']);
  expect(loadOf(ledger.cluster)).toMatchObject({
    cpuMillis: { used: 0 },
    gpuMillis: { used: 0 },
    runningTasks: 0,
  });
  expect(holdersOf(node(), 0)).toEqual([]);
  expect(holdersOf(node())).toMatchObject([{ attempt, released: true, resources: { cpuMillis: 0 } }]);

  ledger.start(second, target);
  const before = liveStateOf(ledger.cluster);
  ledger.restart();
  expect(liveStateOf(ledger.cluster)).toEqual(before);
  ledger.end(attempt);
  expect(ledger.last('job.ended')).toMatchObject({ job: first, state: 'SUCCEEDED' });
  expect(loadOf(ledger.cluster)).toMatchObject({ cpuMillis: { used: 4000 }, gpuMillis: { used: 1000 } });
  expect(nodeInfoOf(ledger.cluster.devices, node()).freeTasks).toBe(0);
  expect(() => ledger.place(third, target)).toThrow();
});

it('keeps the job running, the task from running again and the node from being idle', () => {
  const { ledger, job, attempt, node } = storing({ retries: 1 });
  expect(ledger.propose({ kind: 'tasks', job, task: 0, placements: [{ node: 'a' }] })).toBe('not-waiting');
  expect(isEmpty(node())).toBe(false);
  expect(ledger.rejection(() => ledger.drain('a', { reason: 'idle' }))).toBe('node-busy');
  const summary = summarizeAttempt(ledger.cluster.attempts.get(attempt));
  expect(tellAttempt(summary, ledger.nowMs)).toContain('still storing its output or results');
});

it('counts released attempts towards the most that a worker can list when it registers', () => {
  const { ledger, node } = storing({}, { maxTasks: 2 * LIMITS.attemptsPerNode });
  expect(nodeInfoOf(ledger.cluster.devices, node()).freeTasks).toBe(LIMITS.attemptsPerNode - 1);
});

it('takes no release of an attempt that was never cleared, and no decline or start after one', () => {
  const ledger = new TestLedger();
  ledger.join('a');
  const [uncleared] = ledger.place(ledger.submit({ atMostOnce: true }), 'a');
  expect(ledger.after(() => ledger.release(uncleared))).toEqual([]);
  const [attempt] = ledger.place(ledger.submit(), 'a');
  ledger.release(attempt);
  const late = () => {
    ledger.say('a', { kind: 'unacknowledged', attempt, viewVersion: 1 });
    ledger.report({ kind: 'started', attempt, startedAtMs: ledger.nowMs });
  };
  expect(ledger.after(late)).toEqual([]);
});

it("lets the upload outlast a drain's deadline, and keeps the task's own failure", () => {
  const { ledger, attempt } = storing();
  ledger.drain('a', { deadline: '1s' });
  expect(ledger.after(() => ledger.wait(5000))).toEqual([]);
  ledger.end(attempt, { exitCode: 3 });
  expect(ledger.last('job.ended')).toMatchObject({
    state: 'FAILED',
    failure: { reason: 'EXITED', exitCode: 3 },
  });
});

it('lets the upload finish after a cancel, and abandons it by force', () => {
  const { ledger, job } = storing();
  expect(ledger.after(() => ledger.cancel(job))).toEqual(['job.cancelling']);
  expect(ledger.after(() => ledger.cancel(job, { force: true }))).toEqual(['attempt.ended', 'job.ended']);
  expect(ledger.last('job.ended').state).toBe('CANCELLED');
});

it.each([
  ['is cut off', (ledger) => ledger.cutOff('a'), {}],
  ['says goodbye', (ledger) => ledger.lose('a'), {}],
  ['offers less on its return', (ledger) => ledger.cutOff('a'), { cpu: 1 }],
])('waits for the output and results of a worker that %s', (_, die, shape) => {
  const { ledger, attempt } = storing();
  expect(ledger.after(() => die(ledger))).toEqual(['node.died', 'attempt.lost']);
  ledger.restart();
  expect(ledger.after(() => ledger.join('a', shape, { finished: [attempt] }))).toContain('attempt.found');
  ledger.end(attempt);
  expect(ledger.last('job.ended').state).toBe('SUCCEEDED');
});

it('keeps a released attempt when a smaller offer ends the running ones', () => {
  const { ledger, attempt } = storing();
  const [running] = ledger.start(ledger.submit({ cpu: 4 }), 'a');
  expect(ledger.join('a', { cpu: 1 }, { active: [attempt, running] })).toEqual([running]);
  ledger.join('a', { cpu: 1 }, { active: [attempt] });
  expect([...ledger.cluster.attempts.values()]).toMatchObject([{ id: attempt, lost: undefined }]);
});

it.each([
  ['its lease has lapsed', {}, ({ ledger }) => ledger.wait(125_000), 'REQUEUED'],
  ['its worker returns without it', {}, ({ ledger }) => ledger.join('a'), 'REQUEUED'],
  ['its job is cancelled', {}, ({ ledger, job }) => ledger.cancel(job), 'CANCELLED'],
  ['its job allows overlap', { allowOverlap: true }, () => undefined, 'REQUEUED'],
])('gives up a released attempt on a dead node when %s', (_, job, then, outcome) => {
  const given = storing(job);
  given.ledger.cutOff('a');
  then(given);
  expect(given.ledger.all('attempt.ended')).toMatchObject([{ verdict: { outcome } }]);
  expect(given.node()).toMatchObject({ used: { cpuMillis: 0 }, released: 0 });
});

it('does not stop a gang for a drain of the node on which a member has finished, and settles it last', () => {
  const ledger = new TestLedger();
  for (const node of 'ab') ledger.join(node);
  const [first, second] = ledger.start(ledger.submit({ gang: 2 }), 'a', 'b');
  ledger.release(first);
  expect(ledger.after(() => ledger.drain('a', { deadline: '1s', grace: '1s' }))).toEqual(['node.draining']);
  expect(ledger.after(() => ledger.end(second, { exitCode: 1 }))).toEqual(['attempt.ended']);
  expect(ledger.after(() => ledger.end(first))).toEqual(['attempt.ended', 'gang.settled', 'job.ended']);
});

it('frees its share of a bundle, which may then leave a draining node', () => {
  const ledger = new TestLedger();
  ledger.join('a');
  ledger.createGroup({ name: 'g', bundles: [{ cpu: 1 }] });
  ledger.placeGroup('g', 'a');
  const job = ledger.submit({ group: 'g', array: 2 });
  const [first] = ledger.start(job, { node: 'a', bundle: 0 });
  ledger.release(first);
  const [second] = ledger.start(job, { node: 'a', bundle: 0 });
  ledger.drain('a');
  expect(ledger.after(() => ledger.release(second))).toEqual(['attempt.released', 'group.rescheduling']);
  ledger.restart();
  ledger.finish(job);
  expect(ledger.cluster.nodes.get('a').used.cpuMillis).toBe(0);
});
