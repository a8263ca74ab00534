import { describe, expect, it } from 'vitest';
import { BerthError } from '#contracts';
import { audit, TestPlanner } from '../../testing/index.js';
import { holdJob, removeGroup, unsuccessfulOf } from '../index.js';

const GIB = 2 ** 30;

function site() {
  const ledger = new TestPlanner();
  ledger.join('a', { cpu: 64, memoryGib: 256 });
  return ledger;
}

const running = (ledger, job) => (ledger.run(), ledger.attemptsOf(job).map(({ placed }) => placed.task));
const tasksOf = (ledger, job) => [...ledger.job(job).tasks.all];
const parentsOf = (ledger, job) => ledger.job(job).spec.dependencies;
const originalsOf = (ledger, jobs) => jobs.map((job) => ledger.job(job).spec.retryOf.original);

/** Ends these tasks, each with its exit code. */
function end(ledger, job, codes: Record<number, number>) {
  ledger.run();
  for (const [task, exitCode] of Object.entries(codes))
    ledger.end(ledger.attemptsOf(job).find(({ placed }) => placed.task === Number(task)).id, { exitCode });
  return job;
}

/** The ids of the new jobs. */
function retry(ledger, job, terms = {}, found = {}) {
  const { retries, downstream } = ledger.retry(job, terms, found);
  return [...retries.map((it) => it.job), ...downstream];
}

describe('one job', () => {
  it('runs its failed and cancelled tasks under their own indexes, detached', () => {
    const ledger = site();
    const job = ledger.submit({ array: 5, name: 'sweep', attached: true, maxRunning: 4 });
    ledger.cancel(job, { tasks: 4 });
    end(ledger, job, [0, 1, 0, 1]);
    const { retries } = ledger.retry(job);
    expect(retries).toEqual([{ job: expect.any(String), retryOf: job, tasks: 3, indexes: '1,3-4' }]);
    const { attached, ...kept } = ledger.job(job).spec;
    const retryOf = { job, original: job, originalTasks: 5 };
    expect(ledger.job(retries[0].job).spec).toEqual({ ...kept, tasks: 3, indexes: '1,3-4', retryOf });
    expect(running(ledger, retries[0].job)).toEqual([1, 3, 4]);
  });

  it('never runs a task twice at once, nor a success again, by any id of the line', () => {
    const ledger = site();
    const job = end(ledger, ledger.submit({ array: 3 }), [1, 1, 0]);
    const [first] = retry(ledger, job);
    expect(ledger.rejection(() => ledger.retry(job))).toBe('nothing-to-retry');
    expect(() => ledger.retry(job)).toThrow(`its retry ${first} has not ended`);
    end(ledger, first, [0, 1]);
    const [second] = retry(ledger, job);
    expect(tasksOf(ledger, second)).toEqual([1]);
    expect(ledger.job(second).spec.retryOf).toEqual({ job: first, original: job, originalTasks: 3 });
    expect(() => ledger.retry(first)).toThrow(`its retry ${second} has not ended`);
    end(ledger, second, { 1: 0 });
    expect(() => ledger.retry(job)).toThrow(`its retry ${second} succeeded`);
  });

  it('takes what has failed so far in a job that runs, and leaves a failure that came after it looked', () => {
    const ledger = site();
    const job = ledger.submit({ array: 3 });
    expect(() => ledger.retry(job)).toThrow('it has not ended');
    end(ledger, job, { 0: 1 });
    const unsuccessful = unsuccessfulOf(ledger.cluster, ledger.cluster.jobs, [job]);
    end(ledger, job, { 2: 1 });
    expect(tasksOf(ledger, retry(ledger, job, {}, { unsuccessful })[0])).toEqual([0]);
    expect(tasksOf(ledger, retry(ledger, job)[0])).toEqual([2]);
  });

  it('chooses among tasks, and keeps changes for a further retry', () => {
    const ledger = site();
    const job = end(ledger, ledger.submit({ array: 3, cpu: 2, memory: '1Gi', timeout: '1m' }), [0, 1, 1]);
    expect(() => ledger.retry(job, { tasks: 3 })).toThrow('has no task 3');
    expect(() => ledger.retry(job, { tasks: 0 })).toThrow(`nothing to retry in task 0 of ${job}`);
    const [first] = retry(ledger, job, { tasks: '0-1', memory: '8Gi', timeout: 0, priority: 5 });
    const [second] = retry(ledger, job);
    expect([tasksOf(ledger, first), tasksOf(ledger, second)]).toEqual([[1], [2]]);
    const { demand, priority, timeoutMs } = ledger.job(second).spec;
    expect([demand, priority, timeoutMs]).toEqual([{ cpuMillis: 2000, memoryBytes: 8 * GIB }, 5, undefined]);
  });

  it('runs a gang again whole', () => {
    const ledger = site();
    const job = ledger.submit({ gang: 3 });
    ledger.cancel(job);
    expect(ledger.rejection(() => ledger.retry(job, { tasks: 1 }))).toBe('invalid');
    expect(running(ledger, retry(ledger, job)[0])).toEqual([0, 1, 2]);
  });

  it.each([
    ['data', true, true, undefined],
    ['an empty input', true, false, 0],
    ['a terminal where nothing was typed', 'terminal', undefined, 0],
    ['a pipe that was silent', true, undefined, 1],
  ])('knows what to make of a job that was given %s', (_, stdin, hadData, notices) => {
    const ledger = site();
    const job = end(ledger, ledger.submit({ stdin }), [1]);
    const found = { hadInput: new Map(hadData === undefined ? [] : [[job, hadData]]) };
    if (notices === undefined) expect(() => ledger.retry(job, {}, found)).toThrow('--no-stdin');
    const result = ledger.retry(job, { stdin: notices !== undefined }, found);
    expect(result.notices).toHaveLength(notices ?? 0);
    expect(ledger.job(result.retries[0].job).spec.stdin).toBeUndefined();
  });

  it('is refused when its group is gone, or another has the name', () => {
    const ledger = site();
    const group = { name: 'g', bundles: [{ cpu: 1 }] };
    ledger.createGroup(group);
    const job = end(ledger, ledger.submit({ group: 'g' }), [1]);
    end(ledger, retry(ledger, job)[0], [1]);
    ledger.decide((context) => removeGroup(context, ledger.cluster.groups.get('g')));
    expect(ledger.rejection(() => ledger.retry(job))).toBe('unknown-group');
    ledger.createGroup(group);
    expect(ledger.rejection(() => ledger.retry(job))).toBe('unknown-group');
  });

  it('gives adminAccess only to those who could submit it', () => {
    const ledger = site();
    const devices = { requests: [{ name: 'all', exactly: { deviceClassName: 'gpu', adminAccess: true } }] };
    const cancelled = (claim) => {
      const job = ledger.submit({ claims: [claim] });
      return (ledger.cancel(job), job);
    };
    const inline = cancelled({ name: 'watch', devices });
    expect(ledger.rejection(() => ledger.retry(inline))).toBe('forbidden');
    ledger.cancel(retry(ledger, inline, {}, { isAdministrator: true })[0]);
    expect(retry(ledger, inline, { claims: [] })).toHaveLength(1);
    const metadata = { name: 'applied' };
    ledger.apply({ apiVersion: 'resource.k8s.io/v1', kind: 'ResourceClaim', metadata, spec: { devices } });
    expect(retry(ledger, cancelled('applied'))).toHaveLength(1);
  });
});

describe('downstream', () => {
  it('submits a diamond again with parents first, and changes only the job that is named', () => {
    const ledger = site();
    const top = ledger.submit();
    const [left, right] = [ledger.submit({ after: top }), ledger.submit({ after: top })];
    const bottom = ledger.submit({ after: [left, right] });
    end(ledger, top, [1]);
    const jobs = retry(ledger, top, { cpu: 4 });
    expect(originalsOf(ledger, jobs)).toEqual([top, left, right, bottom]);
    expect(jobs.map((job) => ledger.job(job).spec.demand.cpuMillis)).toEqual([4000, 1000, 1000, 1000]);
    expect(parentsOf(ledger, jobs[3])).toEqual({ after: [jobs[1], jobs[2]] });
    for (const job of jobs) end(ledger, job, [0]);
    expect(audit(ledger.events).violations).toEqual([]);
  });

  it.each([
    [0, 1],
    [1, 0],
  ])('waits for the second of two failed parents to be retried: %i, then %i', (first, second) => {
    const ledger = site();
    const parents = [ledger.submit(), ledger.submit()];
    const child = ledger.submit({ after: parents });
    for (const parent of parents) end(ledger, parent, [1]);
    const { retries, downstream, notices } = ledger.retry(parents[first]);
    expect(downstream).toEqual([]);
    expect(notices).toEqual([expect.stringMatching(`^${child} .*berth retry ${parents[second]}`)]);
    const [other, again] = retry(ledger, parents[second]);
    expect(parentsOf(ledger, again).after.sort()).toEqual([retries[0].job, other].sort());
  });

  it('takes several jobs together, in any order', () => {
    const ledger = site();
    const parents = [ledger.submit(), ledger.submit()];
    const child = ledger.submit({ after: parents });
    for (const parent of parents) end(ledger, parent, [1]);
    const { retries, notices } = ledger.retry([child, ...parents, child], { cpu: 2 });
    expect([retries.map(({ retryOf }) => retryOf), notices]).toEqual([[...parents, child], []]);
  });

  it('refuses a job whose parent still failed, and names the job to retry', () => {
    const ledger = site();
    const top = ledger.submit();
    const middle = ledger.submit({ after: top });
    const bottom = ledger.submit({ after: middle });
    end(ledger, top, [1]);
    expect(ledger.rejection(() => ledger.retry(bottom))).toBe('unmet-dependency');
    expect(() => ledger.retry(bottom)).toThrow(`"berth retry ${top}"`);
    end(ledger, retry(ledger, top, { downstream: false })[0], [0]);
    expect(() => ledger.retry(bottom)).toThrow(`"berth retry ${middle}"`);
    expect(retry(ledger, middle).map((job) => running(ledger, job))).toEqual([[0], []]);
  });

  it('holds a job to the rest of a parent that still runs', () => {
    const ledger = site();
    const parent = ledger.submit({ array: 2 });
    ledger.submit({ after: parent });
    end(ledger, parent, { 0: 1 });
    const [first] = retry(ledger, parent);
    end(ledger, first, [1]);
    const [second, child] = retry(ledger, parent);
    end(ledger, second, [0]);
    expect(running(ledger, child)).toEqual([]);
    end(ledger, parent, { 1: 0 });
    expect(running(ledger, child)).toEqual([0]);
    expect(audit(ledger.events).violations).toEqual([]);
  });

  it('follows index by index, but for what a person cancelled', () => {
    const ledger = site();
    const parent = ledger.submit({ array: 4 });
    const child = ledger.submit({ array: 4, afterEach: parent });
    ledger.cancel(child, { tasks: 1 });
    end(ledger, parent, [1, 1, 1, 0]);
    ledger.restart();
    const [again, follower] = retry(ledger, parent);
    expect(tasksOf(ledger, follower)).toEqual([0, 2]);
    end(ledger, again, { 2: 0 });
    expect(running(ledger, follower)).toEqual([2]);
  });

  it('leaves a job that a person cancelled after some of it was ruled out', () => {
    const ledger = site();
    const parent = ledger.submit({ array: 2 });
    const child = ledger.submit({ array: 2, afterEach: parent });
    end(ledger, parent, { 0: 1 });
    ledger.cancel(child);
    expect(ledger.retry(parent).downstream).toEqual([]);
  });

  it('has afterAny and afterFailed wait for the new job, and repeats none that ran or was not needed', () => {
    const ledger = site();
    const [top, fine] = [ledger.submit(), ledger.submit()];
    const middle = ledger.submit({ after: top });
    const report = ledger.submit({ after: top, afterAny: middle });
    const alarm = ledger.submit({ afterFailed: middle });
    const [ran, skipped] = [ledger.submit({ afterFailed: top }), ledger.submit({ afterFailed: fine })];
    end(ledger, fine, [0]);
    end(ledger, top, [1]);
    end(ledger, ran, [1]);
    const jobs = retry(ledger, top);
    expect(originalsOf(ledger, jobs)).toEqual([top, middle, report, alarm]);
    expect(parentsOf(ledger, jobs[2])).toEqual({ after: [jobs[0]], afterAny: [jobs[1]] });
    expect(parentsOf(ledger, jobs[3])).toEqual({ afterFailed: [jobs[1]] });
    expect(() => ledger.retry(skipped)).toThrow(`only if ${fine} fails`);
    end(ledger, jobs[0], [0]);
    expect(running(ledger, retry(ledger, ran)[0])).toEqual([0]);
  });

  it("takes the caller's jobs and those of the owner, and says why it leaves others", () => {
    const ledger = site();
    const top = ledger.submit();
    const [owners, callers, strangers, pruned] = ['test', 'ada', 'eve', 'ada'].map((actor) => {
      ledger.actor = actor;
      return ledger.submit({ after: top });
    });
    end(ledger, top, [1]);
    const missing = new Map([[pruned, new BerthError('unknown-workdir', 'its folder is gone')]]);
    const { downstream, notices } = ledger.retry(top, {}, { missing });
    expect(originalsOf(ledger, downstream)).toEqual([owners, callers]);
    expect(notices).toEqual([
      expect.stringMatching(`^${strangers} .*eve`),
      `${pruned} cannot run again: its folder is gone`,
    ]);
    expect(ledger.rejection(() => ledger.retry(pruned, {}, { missing }))).toBe('unknown-workdir');
  });

  it('does not pass over a parent that the caller cannot see, unless the job has run', () => {
    const ledger = site();
    const [good, bad] = [ledger.submit({ project: 'x' }), ledger.submit({ project: 'x' })];
    const [ran, cancelled] = [ledger.submit({ after: good }), ledger.submit({ after: bad })];
    for (const [job, code] of Object.entries({ [good]: 0, [bad]: 1, [ran]: 1 })) end(ledger, job, [code]);
    const jobs = new Map([ran, cancelled].map((id) => [id, ledger.job(id)]));
    expect(ledger.rejection(() => ledger.retry(cancelled, {}, { jobs }))).toBe('unmet-dependency');
    expect(retry(ledger, ran, {}, { jobs })).toHaveLength(1);
  });

  it('keeps a hold', () => {
    const ledger = site();
    const top = ledger.submit();
    const gate = ledger.submit({ after: top });
    for (const job of [top, gate]) ledger.decide(() => holdJob(ledger.job(job)));
    ledger.cancel(top);
    expect(retry(ledger, top).map((job) => ledger.job(job).held)).toEqual([false, true]);
  });

  it('submits a chain of 10,000 again', () => {
    const ledger = site();
    const top = ledger.submit();
    for (let at = 1, last = top; at < 10_000; at++) last = ledger.submit({ after: last });
    ledger.cancel(top);
    const jobs = retry(ledger, top);
    expect([jobs.length, parentsOf(ledger, jobs.at(-1))]).toEqual([10_000, { after: [jobs.at(-2)] }]);
  });
});
