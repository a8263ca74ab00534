import { describe, expect, it } from 'vitest';
import type { JobSpec } from '#contracts';
import type { History, PastTask } from '../history.js';
import type { CapacityStep, Outcome, TaskOutcome } from '../outcome.js';
import { compareReplays, timelineOf, waitHistograms } from './index.js';

const HOUR = 3_600_000;
const FIRST_TEN_HOURS = { startMs: 0, endMs: 10 * HOUR };

const step = (fields: Partial<CapacityStep> = {}): CapacityStep => ({
  ...{ atMs: 0, nodes: 1, cpuMillis: 4000, memoryBytes: 100, gpuMillis: 0, pricePerHour: 0 },
  ...fields,
});
const holding = (cores: number, memoryBytes = 0, gpus = 0) => ({
  held: { cpuMillis: cores * 1000, memoryBytes, gpuMillis: gpus * 1000 },
});
const waiting = (job: string, fields: Partial<TaskOutcome> = {}): TaskOutcome => ({
  ...{ kind: 'task', job, project: 'a', owner: 'ann', submitMs: 0, eligibleMs: 0, ...holding(1) },
  ...fields,
});
const ran = (job: string, startMs: number, endMs: number, fields: Partial<TaskOutcome> = {}) =>
  waiting(job, { startMs, lastStartMs: startMs, endMs, ...fields });
const outcome = (tasks: TaskOutcome[], capacity = [step()]): Outcome => ({
  fromMs: 0,
  toMs: tasks.reduce((last, { endMs = 0 }) => Math.max(last, endMs), 0),
  tasks,
  capacity,
});
const past = (tasks: Record<string, PastTask> = {}): History => ({
  jobs: Object.entries(tasks).map(([id, task]) => ({
    ...{ id, project: 'a', owner: 'ann', submitMs: 0, spec: {} as JobSpec, task },
  })),
  ...{ nodes: [], skipped: [], notes: [] },
});
const compare = (before: Outcome, after?: Outcome) =>
  compareReplays({ history: past(), before, after }, FIRST_TEN_HOURS);

describe('waits', () => {
  it('have a mean, a 95th percentile by nearest rank, and a longest', () => {
    const tasks = Array.from({ length: 100 }, (_, at) => ran(`${at}`, (100 - at) * 1000, HOUR));
    expect(compare(outcome(tasks)).all.before).toMatchObject({
      ...{ waits: 100, meanWaitMs: 50_500, p95WaitMs: 95_000, longestWaitMs: 100_000 },
    });
  });

  it('count from when a task became eligible, and not for one that ran already', () => {
    const tasks = [ran('1', 5000, HOUR, { eligibleMs: 3000 }), ran('2', 0, HOUR, { carriedIn: 'running' })];
    expect(compare(outcome(tasks)).all.before).toMatchObject({ waits: 1, meanWaitMs: 2000, neverStarted: 0 });
  });

  it('are compared over the tasks that start in both runs', () => {
    const { all, unfinished } = compare(
      outcome([ran('1', 2000, HOUR), waiting('2', { unfinished: 'no node is large enough' })]),
      outcome([ran('1', 1000, HOUR), ran('2', HOUR, 2 * HOUR)]),
    );
    expect(all.before).toMatchObject({ meanWaitMs: 2000, neverStarted: 1, onlyHere: { waits: 0 } });
    expect(all.after).toMatchObject({
      meanWaitMs: 1000,
      neverStarted: 0,
      onlyHere: { waits: 1, meanWaitMs: HOUR },
    });
    expect(unfinished).toEqual([{ reason: 'no node is large enough', before: 1, after: 0, firstJob: '2' }]);
  });

  it('are unknown, and not zero, when nothing starts', () => {
    expect(compare(outcome([waiting('1')])).all.before).toMatchObject({
      ...{ meanWaitMs: null, p95WaitMs: null, meanSlowdown: null, lastEndMs: null },
    });
  });

  it('are set beside those that the log recorded', () => {
    const history = past({ 1: { runMs: 20_000, startMs: 60_000, eligibleMs: 20_000 }, 2: { runMs: 1 } });
    const { all } = compareReplays({ history, before: outcome([ran('1', 0, 20_000), ran('2', 0, 1)]) });
    expect(all.recorded).toMatchObject({ waits: 1, meanWaitMs: 40_000, meanSlowdown: 3 });
  });

  it('fall into classes', () => {
    const before = outcome(
      [0, 999, 1000, 100 * HOUR].map((startMs, at) => ran(`${at}`, startMs, 200 * HOUR)),
    );
    expect(waitHistograms({ history: past(), before })).toEqual([[2, 1, 0, 0, 0, 0, 0, 0, 0, 1]]);
  });
});

describe('bounded slowdown', () => {
  const again = (reason: 'preempted' | 'failed') =>
    ran('1', HOUR, 2 * HOUR, { startMs: 0, earlier: [{ startMs: 0, endMs: HOUR, reason }] });

  it.each([
    ['is elapsed time over run time', ran('1', 3 * HOUR, 4 * HOUR), 4],
    ['takes a run as at least 10 s', ran('1', 99_000, 100_000), 10],
    ['is never under 1', ran('1', 0, 1000), 1],
    ['counts a preempted attempt as time lost', again('preempted'), 2],
    ['counts a failed attempt as run time', again('failed'), 1],
  ])('%s', (_, task, slowdown) => {
    expect(compare(outcome([task])).all.before.meanSlowdown).toBe(slowdown);
  });
});

describe('utilisation and cost', () => {
  it('are taken over the time that the log covers, however long each run takes', () => {
    const history = past({ 1: { runMs: HOUR, startMs: 0 }, 2: { runMs: HOUR, startMs: HOUR } });
    const run = (secondMs: number) =>
      outcome(
        [ran('1', 0, HOUR, holding(4)), ran('2', secondMs, secondMs + HOUR, holding(4))],
        [step({ pricePerHour: 3 })],
      );
    const { period, all } = compareReplays({ history, before: run(HOUR), after: run(1.5 * HOUR) });
    expect(period).toEqual({ startMs: 0, endMs: 2 * HOUR });
    expect(all.before).toMatchObject({ cpuUtilisation: 1, gpuUtilisation: null, cost: 6 });
    expect(all.after).toMatchObject({ cpuUtilisation: 0.75, cost: 6, lastEndMs: 2.5 * HOUR });
  });

  it('end with the period that was asked for', () => {
    const history = { ...past({ 1: { runMs: 9 * HOUR } }), period: { untilMs: HOUR } };
    expect(compareReplays({ history, before: outcome([ran('1', 0, 9 * HOUR)]) }).all.before.cpuHours).toBe(1);
  });

  it('follow nodes that come and go', () => {
    const capacity = [
      step({ pricePerHour: 1 }),
      step({ atMs: 5 * HOUR, cpuMillis: 12_000, pricePerHour: 3 }),
    ];
    const { before } = compare(outcome([ran('1', 0, 10 * HOUR, holding(2))], capacity)).all;
    expect(before).toMatchObject({ cpuUtilisation: 0.25, cost: 20 });
  });

  it('divide the whole cost among projects by dominant resource, the largest first', () => {
    const tasks = [ran('1', 0, HOUR, holding(1, 1)), ran('2', 0, HOUR, { project: 'b', ...holding(1, 75) })];
    const { projects } = compare(outcome(tasks, [step({ pricePerHour: 10 })]));
    expect(projects.map(({ project }) => project)).toEqual(['b', 'a']);
    expect(projects[0]?.before.cost).toBeCloseTo(75);
    expect(projects[1]?.before.cost).toBeCloseTo(25);
  });

  it('know no cost without a price', () => {
    expect(compare(outcome([ran('1', 0, HOUR)])).all.before.cost).toBeNull();
  });

  it('count a group, and not the tasks inside it', () => {
    const tasks = [ran('g', 0, HOUR, { kind: 'group', ...holding(4) }), ran('1', 0, HOUR, { inGroup: true })];
    expect(compare(outcome(tasks)).all.before.cpuHours).toBe(4);
  });

  it('count what preempted attempts held, and what they lost', () => {
    const earlier: TaskOutcome['earlier'] = [
      { startMs: 0, endMs: 2 * HOUR, reason: 'preempted' },
      { startMs: 2 * HOUR, endMs: 3 * HOUR, reason: 'node-left' },
    ];
    const task = waiting('1', { startMs: 0, earlier, ...holding(1, 0, 8) });
    expect(compare(outcome([task], [step({ gpuMillis: 8000 })])).all.before).toMatchObject({
      ...{ gpuUtilisation: 0.3, preemptions: 1, preemptedHours: 2, preemptedGpuHours: 16, neverRestarted: 1 },
    });
  });
});

it('counts the durations that are in doubt', () => {
  const doubts = ['lower-bound', 'lower-bound', 'estimate', undefined] as const;
  const tasks = doubts.map((doubt, at) => ran(`${at}`, 0, HOUR, { doubt }));
  expect(compare(outcome(tasks)).all).toMatchObject({ tasks: 4, lowerBounds: 2, estimates: 1 });
});

it('gives the mean use and queue of each slice of time', () => {
  const earlier: TaskOutcome['earlier'] = [{ startMs: 500, endMs: 2000, reason: 'preempted' }];
  const tasks = [ran('1', 3000, 9000, { startMs: 500, earlier, ...holding(2) }), waiting('never')];
  const capacity = [step(), step({ atMs: 2500, cpuMillis: 8000 })];
  expect(timelineOf(outcome(tasks, capacity), { startMs: 0, endMs: 4000 }, 4)).toMatchObject({
    cores: [1, 2, 0, 2],
    waiting: [0.5, 0, 1, 0],
    coreCapacity: [4, 4, 6, 8],
  });
});
