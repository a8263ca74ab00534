import { expect, it } from 'vitest';
import type { RunningTask } from '#contracts';
import { gaugesOf, gaugesOfEnded, idlestFirst } from './gauges.js';

function task(job: string, gpus: number, utilizationPercent?: number, more = {}) {
  const reserved = { cpuMillis: 2000, memoryBytes: 2 ** 30, gpuMillis: gpus * 1000 || undefined };
  const used = { cpuMillis: 500, memoryBytes: 2 ** 29, gpu: { utilizationPercent, ...more } };
  return { job, reserved, used } as RunningTask;
}

it('weighs GPUs by how many a task holds, and leaves out what nobody measured', () => {
  const unheard = { ...task('lost', 8), used: undefined };
  expect(gaugesOf([task('a', 3, 100), task('b', 1, 0), unheard])).toMatchObject({
    GPU: { text: '75% of 4', share: 0.75, isIdle: false },
    CPU: { text: '1 of 4', share: 0.25 },
    Memory: { text: '1Gi of 2Gi' },
  });
  expect(gaugesOf([unheard]).GPU).toEqual({ text: 'unknown of 8' });
});

it("does not give a shared card's figures as a task's own", () => {
  const shared = task('a', 0.5, 80, { memoryBytes: 1, wholeCard: ['utilization', 'memory'] });
  expect(gaugesOf([shared])).toMatchObject({
    GPU: { text: '80% of a shared card' },
    'GPU memory': { text: 'unknown' },
  });
});

it('marks the GPUs that ended attempts left idle', () => {
  const usage = { attempts: 1, ranMs: 1, meanCpuMillis: 0, reservedCpuMillis: 1000, meanGpuPercent: 0 };
  expect(gaugesOfEnded(usage, 2000).GPU).toEqual({ text: '0% of 2', share: 0, isIdle: true });
});

it('puts the most idle GPUs first', () => {
  const tasks = [task('none', 0), task('unknown', 1), task('busy', 1, 90), task('slow', 1, 20)];
  const sorted = idlestFirst([...tasks, task('one', 1, 0), task('eight', 8, 3)]);
  expect(sorted.map(({ job }) => job)).toEqual(['eight', 'one', 'slow', 'busy', 'unknown', 'none']);
});
