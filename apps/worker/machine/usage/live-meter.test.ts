import { spawn } from 'node:child_process';
import { once } from 'node:events';
import { expect, it, onTestFinished, vi } from 'vitest';
import { descendantsOf } from '../processes.js';
import { cpuMsBetween, treeCpuTime } from './cpu-time.js';
import { LiveMeter } from './live-meter.js';

it('counts the time of children that came and went between two looks', async () => {
  const burn = 'fork or do { 1 until (times)[0] + (times)[1] >= 0.2; exit }; wait;';
  const root = spawn('perl', ['-e', `$| = 1; fork and wait and exit; <STDIN>; ${burn} print 1; <STDIN>`]);
  onTestFinished(() => void root.stdin.end());
  const look = () => treeCpuTime(root.pid, () => descendantsOf([root.pid]));
  const before = look();
  root.stdin.write('\n');
  await once(root.stdout, 'data');
  expect(cpuMsBetween(before, look())).toBeGreaterThanOrEqual(180);
});

it('still counts those that run when a child takes its time with it', () => {
  const before = { totalMs: 9000, ownMs: new Map(Object.entries({ parent: 1000, child: 8000 })) };
  expect(cpuMsBetween(before, { totalMs: 1400, ownMs: new Map([['parent', 1400]]) })).toBe(400);
});

it('gives all who ask one reading, without a figure that hangs, and never asks twice for that', async () => {
  const gauges = {
    cpuTime: () => ({ totalMs: 0 }),
    memoryBytes: vi.fn(() => new Promise(() => undefined)),
    gpu: vi.fn(async () => ({ memoryBytes: 1 })),
  };
  const meter = new LiveMeter(gauges);
  const reading = { cpuMillis: 0, gpu: { memoryBytes: 1 } };
  expect(await Promise.all([meter.read(), meter.read()])).toEqual([reading, reading]);
  void meter.read();
  expect([gauges.memoryBytes.mock.calls.length, gauges.gpu.mock.calls.length]).toEqual([1, 2]);
});
