import { expect, it } from 'vitest';
import { audit, TestPlanner } from '../../testing/index.js';
import { holdJob, releaseJob, summarizeJob } from '../index.js';

const GIB = 2 ** 30;

function site(shape = {}) {
  const ledger = new TestPlanner();
  ledger.join('a', { cpu: 8, ...shape });
  return ledger;
}

const running = (ledger, job) => (ledger.run(), ledger.attemptsOf(job).map(({ placed }) => placed.task));
const first = (ledger, job) => ledger.attemptsOf(job)[0].id;

it('runs an array under its own indexes, within its throttle as that changes', () => {
  const ledger = site();
  const job = ledger.submit({ array: '3,7,10-15', maxRunning: 2 });
  expect(running(ledger, job)).toEqual([3, 7]);
  expect(summarizeJob(ledger.job(job)).waitsFor).toBe('max-running');
  expect(ledger.propose({ kind: 'tasks', job, task: 10, placements: [{ node: 'a' }] })).toBe('not-waiting');
  ledger.end(first(ledger, job));
  expect(running(ledger, job)).toEqual([7, 10]);
  ledger.update(job, { maxRunning: 1 });
  ledger.end(first(ledger, job));
  expect(running(ledger, job)).toEqual([10]);
  ledger.update(job, { maxRunning: 0 });
  expect(running(ledger, job)).toEqual([10, 11, 12, 13, 14, 15]);
  expect(audit(ledger.events).violations).toEqual([]);
});

it('stops a sweep at its limit of failures, and counts it as failed', () => {
  const ledger = site({ cpu: 3 });
  const job = ledger.submit({ array: 100, maxFailures: 2 });
  for (const exitCode of [1, 0, 1]) {
    expect(running(ledger, job)).toHaveLength(3);
    ledger.end(first(ledger, job), { exitCode });
  }
  for (const { id, stopping } of ledger.attemptsOf(job)) {
    expect(stopping.reason).toBe('CANCELLED');
    ledger.end(id, { reason: 'STOPPED' });
  }
  expect(ledger.last('job.ended')).toMatchObject({ state: 'FAILED', tasks: { failed: 2, cancelled: 97 } });
  expect(ledger.job(job).cancellation.reason).toBe('max-failures');
});

it('cancels single tasks whether they run, wait or back off, and no others', () => {
  const ledger = site({ cpu: 2 });
  const job = ledger.submit({ array: 5, retries: 3 });
  ledger.run();
  ledger.end(first(ledger, job), { exitCode: 1 });
  expect(running(ledger, job)).toEqual([1, 2]);
  ledger.cancel(job, { tasks: '0-1,3', note: 'bad seeds' });
  expect(ledger.after(() => ledger.cancel(job, { tasks: '0-1' }))).toEqual([]);
  expect(ledger.attemptsOf(job).map(({ stopping }) => stopping?.reason)).toEqual(['CANCELLED', undefined]);
  ledger.restart();
  ledger.end(first(ledger, job), { reason: 'LOST' });
  ledger.wait(60_000);
  expect(running(ledger, job)).toEqual([2, 4]);
  ledger.finish(job);
  expect(ledger.last('job.ended')).toMatchObject({
    state: 'CANCELLED',
    tasks: { succeeded: 2, cancelled: 3 },
  });
  expect(ledger.job(job).cancellation).toMatchObject({ by: 'test', note: 'bad seeds', partial: true });
  expect(audit(ledger.events).violations).toEqual([]);
});

it.each([
  [{ array: '1-3' }, 0, /has no task 0; it has tasks 1-3/],
  [{ gang: 2 }, 1, /is a gang/],
])('refuses to cancel of %j the task %j', (shape, tasks, message) => {
  const ledger = site();
  expect(() => ledger.cancel(ledger.submit(shape), { tasks })).toThrow(message);
});

it('starts nothing of a held job, and lets its running tasks go on', () => {
  const ledger = site({ cpu: 2 });
  const job = ledger.submit({ array: 4, hold: true });
  expect(running(ledger, job)).toEqual([]);
  expect(ledger.propose({ kind: 'tasks', job, task: 0, placements: [{ node: 'a' }] })).toBe('not-eligible');
  ledger.decide(() => releaseJob(ledger.job(job)));
  expect(running(ledger, job)).toEqual([0, 1]);
  ledger.decide(() => holdJob(ledger.job(job)));
  ledger.end(first(ledger, job));
  expect(running(ledger, job)).toEqual([1]);
  expect(running(ledger, ledger.submit())).toEqual([0]);
  ledger.decide(() => releaseJob(ledger.job(job)));
  ledger.end(first(ledger, job));
  expect(running(ledger, job)).toEqual([2]);
});

it('gives up the capacity that was held for a job when the job is held', () => {
  const ledger = site();
  running(ledger, ledger.submit({ cpu: 4 }));
  const large = ledger.submit({ cpu: 8 });
  ledger.run();
  ledger.run(31_000);
  const small = ledger.submit({ cpu: 2 });
  expect(running(ledger, small)).toEqual([]);
  ledger.decide(() => holdJob(ledger.job(large)));
  expect(running(ledger, small)).toEqual([0]);
});

it('moves a job up the queue', () => {
  const ledger = site({ cpu: 1 });
  const [busy, older, newer] = [ledger.submit(), ledger.submit(), ledger.submit()];
  ledger.run();
  ledger.update(newer, { priority: 5 });
  ledger.finish(busy);
  expect([running(ledger, older), running(ledger, newer)]).toEqual([[], [0]]);
});

it('changes only the resources that are named, for tasks that have yet to start', () => {
  const ledger = site({ gpus: ['A100', 'T4', 'T4'] });
  const job = ledger.submit({ array: 2, cpu: 2, memory: '1Gi', gpu: 1, gpuModel: 'A100' });
  expect(running(ledger, job)).toEqual([0]);
  ledger.update(job, { gpuModel: 'T4', memory: '2Gi' });
  expect(ledger.propose({ kind: 'tasks', job, task: 1, placements: [{ node: 'a' }] })).toBe('stale-demand');
  ledger.run();
  expect(ledger.attemptsOf(job).map(({ placed }) => [placed.resources, placed.devices[0].gpuIndex])).toEqual([
    [{ cpuMillis: 2000, memoryBytes: GIB }, 0],
    [{ cpuMillis: 2000, memoryBytes: 2 * GIB }, 1],
  ]);
  expect(ledger.rejection(() => ledger.update(job, { cpu: 1, priority: 3 }))).toBe('not-waiting');
  expect(audit(ledger.events).violations).toEqual([]);
});

it('runs a task that overran its old reservation again with the new one, and not with more', () => {
  const ledger = site({ cpu: 1 });
  const job = ledger.submit({ array: 2, memory: '1Gi' });
  ledger.run();
  ledger.update(job, { memory: '3Gi' });
  ledger.end(first(ledger, job), { reason: 'OOM' });
  ledger.run();
  expect(ledger.last('attempt.placed')).toMatchObject({ task: 0, resources: { memoryBytes: 3 * GIB } });
});

it('records nothing for an update that changes nothing', () => {
  const ledger = site();
  const job = ledger.submit({ gpu: 0.5, timeout: '1h' });
  expect(ledger.after(() => ledger.update(job, { gpu: 0.5, timeout: '60m', maxRunning: 0 }))).toEqual([]);
});
