import { expect, it } from 'vitest';
import type { JobSummary } from '#contracts';
import { formatJobs } from './table.js';

const job = (fields: Partial<JobSummary> = {}): JobSummary => ({
  ...{ id: 'j12345-abcdef', project: 'default', owner: 'ann', state: 'RUNNING', commandLine: 'make' },
  ...{
    position: 1,
    submittedAtMs: 0,
    tasks: { total: 1, waiting: 0, running: 1, succeeded: 0, failed: 0, cancelled: 0 },
  },
  ...fields,
});
const linesOf = async (jobs: JobSummary[], width: number) =>
  (await formatJobs(jobs, { width, nowMs: 90_000 })).split('\n');

const crowded = [
  job({
    ...{
      name: 'resnet-50-imagenet-learning-rate-0.01-seed-1',
      owner: 'annabelle-the-researcher',
      project: 'vision',
    },
    ...{ group: 'training', gpuMillis: 8000, commandLine: `python train.py ${'--flag value '.repeat(20)}` },
    ...{
      nodes: ['gpu-node-0001', 'gpu-node-0002', 'gpu-node-0003'],
      moreNodes: true,
      held: true,
      waitsFor: 'release',
    },
    tasks: { total: 2000, waiting: 700, running: 100, succeeded: 1100, failed: 100, cancelled: 0 },
  }),
  job({ name: 'resnet-50-imagenet-learning-rate-0.01-seed-2', state: 'SUCCEEDED', endedAtMs: 61_000 }),
  job({ state: 'PENDING', waitReason: '12 nodes lack GPUs' }),
];

it('leaves out the columns that say nothing', async () => {
  expect(await linesOf([job({ nodes: ['a', 'b'] })], 100)).toEqual([
    'ID             STATE    TASKS  OWNER  AGE    NODES (WHY IT WAITS)  COMMAND',
    'j12345-abcdef  RUNNING  0/1    ann    1m30s  a,b                   make',
  ]);
});

it.each([100, 110, 120, 200])('fits %i columns, and keeps what tells jobs apart', async (width) => {
  const lines = await linesOf(crowded, width);
  expect(Math.max(...lines.map(({ length }) => length))).toBeLessThanOrEqual(width);
  expect(lines[1]).toMatch(/^j12345-abcdef +res.*-1 +RUNNING +1100\/2000.* 8 each .*gpu-node-0.*\(held\)/);
  expect(lines[2]).toMatch(/-2 +SUCCEEDED/);
  expect(lines[3]).toContain('(12 nodes lack GPUs)');
  expect(lines[3]).toContain('make');
});

it('cuts nothing when it is wide', async () => {
  const [, line] = await linesOf(crowded, Infinity);
  const [{ name, owner, project, group, commandLine }] = crowded;
  for (const text of [name, owner, project, group, commandLine.trim(), '0003,...'])
    expect(line).toContain(text);
});

it("counts a name's escapes in its width", async () => {
  const lines = await linesOf([job({ name: '\x1b[2J'.repeat(50) })], 100);
  expect(lines[1]).toMatch(/^[ -~]{80,100}$/);
});
