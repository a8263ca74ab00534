import { expect, it } from 'vitest';
import { fitFrame } from '../output/redraw.js';
import { formatTable } from '../output/table.js';
import { legendOf, sortTasks, topColumns } from './top-table.js';
import { describeUsage, WORTH_TELLING_MS } from './usage-note.js';

const GIB = 2 ** 30;
const task = (job, index, more) => ({
  ...{ job, task: index, node: 'n1', owner: 'ann', project: 'lab' },
  reserved: { cpuMillis: 2000, memoryBytes: 4 * GIB },
  ...more,
});
const onGpu = { cpuMillis: 1000, memoryBytes: 0, gpuMillis: 500, gpuMemoryBytes: 20 * GIB };
const gpu = { utilizationPercent: 80, memoryBytes: 3 * GIB, wholeCard: ['utilization'] };
const TASKS = [
  task('j9', 1, { used: { cpuMillis: 0, memoryBytes: GIB } }),
  task('j10', 0, { reserved: onGpu, used: { cpuMillis: 996, memoryBytes: GIB, gpu } }),
  task('j9', 0, { node: 'n2', unknown: 'no-answer' }),
  task('j11', 0, { reserved: onGpu, used: { cpuMillis: 10, memoryBytes: GIB } }),
];

it('shows each figure beside its reservation, and never an unknown one as 0', async () => {
  expect((await formatTable(sortTasks(TASKS, 'job'), topColumns)).split('\n')).toEqual([
    'JOB  TASK  CPU     MEMORY   GPU       GPU MEMORY  TIME  NODE  OWNER  PROJECT',
    'j9   0     ?/2     ?/4Gi                          -     n2    ann    lab',
    'j9   1     0.00/2  1Gi/4Gi                        -     n1    ann    lab',
    'j10  0     1.00/1  1Gi/-    80%*/0.5  3Gi/20Gi    -     n1    ann    lab',
    'j11  0     0.01/1  1Gi/-    ?/0.5     ?/20Gi      -     n1    ann    lab',
  ]);
  expect(legendOf(TASKS)).toEqual([
    '? no answer came from n2',
    '? nvidia-smi gives no such figure for this GPU, or the GPU is a stand-in',
    '* the figure is that of the whole card, which the task shares',
  ]);
});

it('sorts the highest first, and the unknown after the idle', () => {
  expect(sortTasks(TASKS, 'cpu').map(({ used }) => used?.cpuMillis)).toEqual([996, 10, 0, undefined]);
});

it('counts the lines that do not fit a terminal, and keeps the footer', () => {
  const frame = { lines: ['head', 'a', 'b', 'c'], footer: ['foot\x1b'] };
  expect(fitFrame(frame, 4)).toEqual(['head', 'a', '... and 2 more lines', 'foot\\u001b']);
  expect(fitFrame(frame, 5)).toHaveLength(5);
});

it('tells an attached run what it used only if it ran for a while', () => {
  const after = (ranMs) => ({ id: 'j1', usage: { ranMs, meanCpuMillis: 500, reservedCpuMillis: 2000 } });
  expect(describeUsage(after(1000), WORTH_TELLING_MS.attached)).toBeUndefined();
  expect(describeUsage(after(60_000), WORTH_TELLING_MS.attached)).toBe(
    'j1 used 0.50 of 2 cores on average (25%)',
  );
});
