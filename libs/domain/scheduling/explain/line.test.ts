import fc from 'fast-check';
import { expect, it } from 'vitest';
import type { JobInput } from '#contracts';
import { TestPreemption } from '../../testing/test-preemption.js';
import { inOneGo } from './slices.js';

const MINUTE = 60_000;
const HOUR = 60 * MINUTE;

function lineOf({ planner, nowMs }: TestPreemption, projects?: string[], limit = 100) {
  const order = inOneGo(planner.lineOrder(nowMs));
  return { ...inOneGo(planner.viewLine(order, { projects, limit }, nowMs)), order };
}

/** Its one node is full for an hour. */
function fullRig(): TestPreemption {
  const rig = new TestPreemption().withGpus(1, 4);
  rig.add({ gpu: 4, timeout: '1h', grace: 0, project: 'busy' });
  return rig;
}

const works = fc.array(
  fc.record({
    gpu: fc.constantFrom(1, 1, 2, 4),
    array: fc.integer({ min: 1, max: 3 }),
    timeout: fc.integer({ min: 20, max: 240 }).map((minutes) => `${minutes}m`),
    project: fc.constantFrom('a', 'b', 'c'),
    priority: fc.constantFrom(0, 0, -1),
  }),
  { minLength: 12, maxLength: 12 },
);

it('numbers work that wants the same nodes as `why` does, which says the same from the sorted queues', () => {
  for (const jobs of fc.sample(works, { numRuns: 8, seed: 1 })) {
    const rig = new TestPreemption().withGpus(2, 4);
    for (const job of jobs) rig.add(job);
    const { rows, order } = lineOf(rig);
    expect(rows.map(({ job }) => rig.why(job!).line?.place)).toEqual(rows.map((_, at) => at + 1));
    rig.run(10 * MINUTE);
    const { sorted } = lineOf(rig).order;
    for (const name of order.head.map(({ id }) => id))
      expect(inOneGo(rig.planner.explain({ kind: 'job', name, sorted }, rig.nowMs))).toEqual(rig.why(name));
  }
});

it('gets past sweeps of a million tasks, and leaves out work that is held or could never start', () => {
  const rig = fullRig();
  const add = (job: Partial<JobInput>) => rig.add({ timeout: '1h', ...job });
  const sweeps = ['a', 'b'].map((project) => add({ array: 1_000_000, project }));
  add({ gpu: 5 });
  add({ hold: true });
  const last = add({ project: 'a' });
  const { rows, behind } = lineOf(rig);
  expect(rows.map(({ job, tasks }) => [job, tasks])).toEqual([...sweeps.map((id) => [id, 1e6]), [last, 1]]);
  expect(behind).toBe(0);
  expect(lineOf(rig, undefined, 1)).toMatchObject({ rows: [{ job: sweeps[0] }], behind: 2 });
});

it('counts the work and shows the reservations of other projects, and names neither', () => {
  const rig = fullRig();
  rig.add({ project: 'secret', name: 'plan', gang: 2, gpu: 2, timeout: '30m', grace: 0 });
  rig.add({ project: 'secret', array: 3 });
  const mine = rig.add({ project: 'busy' });
  const freeAtMs = rig.nowMs + HOUR;
  rig.run(10 * MINUTE);
  const { order: _, ...report } = lineOf(rig, ['busy']);
  expect(report.rows).toEqual([
    { jobs: 2, tasks: 5, groups: 0 },
    expect.objectContaining({ job: mine, waiting: expect.objectContaining({ gpuMillis: 1000 }) }),
  ]);
  expect(report.reservations[0]).toEqual({
    on: 'nodes',
    nodes: ['n0'],
    nodeCount: 1,
    fromMs: freeAtMs,
    untilMs: freeAtMs + 30 * MINUTE,
    firm: true,
  });
  expect(JSON.stringify(report)).not.toMatch(/secret|plan/);
  expect(lineOf(rig).reservations[0]).toMatchObject({ name: 'plan', project: 'secret' });
});

it('calls a reservation behind a task without a timeout a guess', () => {
  const rig = new TestPreemption().withGpus(1, 1);
  rig.add();
  const job = rig.add();
  rig.run(MINUTE);
  expect(lineOf(rig).reservations).toMatchObject([{ job, firm: false, untilMs: undefined }]);
});
