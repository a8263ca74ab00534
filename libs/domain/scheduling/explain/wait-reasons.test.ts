import { beforeEach, expect, it } from 'vitest';
import { summarizeJob } from '../../cluster/index.js';
import { TestPlanner } from '../../testing/index.js';

let rig: TestPlanner;
beforeEach(() => {
  rig = new TestPlanner();
});

function reasonsOf(...jobs: string[]) {
  rig.run();
  const reasons = rig.waitReasons(jobs);
  return jobs.map((job) => reasons[job]);
}

it.each([
  ['2 nodes lack free GPUs', { gpu: 1 }, { gpu: 1 }],
  ['2 nodes lack free cores', { cpu: 4 }, {}],
  ['2 nodes lack free memory', { memory: '3Gi' }, { memory: '3Gi' }],
  ['1 node lacks free cores', { cpu: 4 }, { selector: ['berth.dev/node=a'] }],
  ['needs room for 2 at once', { cpu: 4 }, { gang: 2 }],
  ['never fits', {}, { gpuModel: 'H100' }],
  ['never fits', {}, { cpu: 5 }],
])('says "%s"', (reason, running, waiting) => {
  for (const node of ['a', 'b']) rig.join(node, { cpu: 4, memoryGib: 4, gpus: ['A100'] });
  rig.submit({ array: 2, ...running });
  rig.run();
  expect(reasonsOf(rig.submit(waiting))).toEqual([reason]);
});

it('tells an empty cluster from one that is draining', () => {
  const job = rig.submit();
  expect(reasonsOf(job)).toEqual(['no nodes']);
  rig.join('a');
  rig.drain('a');
  expect(reasonsOf(job)).toEqual(['1 node is draining']);
});

it('tells a group that waits from one that is full', () => {
  rig.createGroup({ name: 'g', bundles: [{ cpu: 1 }] });
  const jobs = [rig.submit({ group: 'g' }), rig.submit({ group: 'g' })];
  expect(reasonsOf(...jobs)).toEqual(['its group waits', 'its group waits']);
  rig.join('a');
  expect(reasonsOf(...jobs)).toEqual([undefined, 'its group is full']);
});

it('tells limits, reservations and maintenance apart, for jobs that need the same', () => {
  rig.join('a', { cpu: 4 });
  rig.submit({ cpu: 2, project: 'full' });
  rig.run();
  rig.apply({ kind: 'Project', name: 'full', limit: { cpu: 2 } });
  const wide = rig.submit({ cpu: 4 });
  rig.run();
  rig.run(30_000);
  const others = [{ project: 'full' }, { project: 'full', cpu: 3 }, {}].map((job) => rig.submit(job));
  expect(reasonsOf(wide, ...others)).toEqual([
    'has a reservation',
    'at its limit',
    'larger than its limit',
    'behind other work',
  ]);
  rig.drain('a', { atMs: rig.nowMs + 3_600_000 });
  expect(reasonsOf(...others).at(-1)).toBe('1 node is due for maintenance');
});

it('answers for any number of jobs that need the same, and for 200 kinds at most', () => {
  rig.join('a', { cpu: 4 });
  const kinds = Array.from({ length: 300 }, (_, index) => rig.submit({ cpu: 5 + index }));
  const alike = Array.from({ length: 300 }, () => rig.submit({ cpu: 5 }));
  expect(reasonsOf(...kinds, ...alike, 'j0-none').filter(Boolean)).toHaveLength(500);
});

it('names a few of the nodes that a job runs on, and then of those that it ran on', () => {
  for (let node = 0; node < 10; node++) rig.join(`n${node}`, { cpu: 1 });
  const job = rig.job(rig.submit({ array: 10 }));
  expect(summarizeJob(job).nodes).toBeUndefined();
  rig.run();
  for (const { placed } of rig.attemptsOf(job.id)) if (placed.node !== 'n3') rig.end(placed.attempt);
  expect(summarizeJob(job)).toMatchObject({ nodes: ['n3'], moreNodes: undefined });
  rig.finish(job.id);
  expect(summarizeJob(job)).toMatchObject({ nodes: { length: 8 }, moreNodes: true });
});
