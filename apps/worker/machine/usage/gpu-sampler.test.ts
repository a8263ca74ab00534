import { mkdtempSync, readFileSync, rmSync, writeFileSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { afterAll, describe, expect, it, onTestFinished, vi } from 'vitest';
import { systemClock } from '#runtime';
import { NvidiaSmi } from '../../setup/nvidia-smi.js';
import { GpuSampler, readingOf } from './gpu-sampler.js';
import { EMPTY_TALLY, measurementsOf, withSample } from './gpu-tally.js';

const MIB = 2 ** 20;
const dir = mkdtempSync(join(tmpdir(), 'berth-gpu-use-'));
afterAll(() => rmSync(dir, { recursive: true }));

function standIn(script, timeoutMs) {
  const program = join(mkdtempSync(join(dir, 'smi-')), 'smi');
  writeFileSync(program, `#!/bin/sh\necho "$1" >> $0.calls\n${script}\n`, { mode: 0o700 });
  const calls = () => readFileSync(`${program}.calls`, 'utf8').trim().split('\n');
  return { tool: new NvidiaSmi({ warn: vi.fn() }, program, timeoutMs), calls };
}

const MACHINE = `case $1 in
--query-gpu*) cat <<END
0, GPU-a, 90, 1000
1, GPU-b, 31, 3000
2, GPU-partitioned, [N/A], [Insufficient Permissions]
3, GPU-unified, 0, [N/A]
END
;;
*) cat <<END
11, GPU-a, 900
11, GPU-b, 500
12, GPU-b, 200
13, GPU-b, [N/A]
21, GPU-partitioned, 700
99, GPU-b, 2200
END
esac`;

describe("an attempt's part of a sample", async () => {
  const sample = await standIn(MACHINE).tool.sample(true);
  const [a, b, sharedB] = [{ uuid: 'GPU-a' }, { uuid: 'GPU-b' }, { uuid: 'GPU-b', shared: true }];

  it.each([
    ['a whole card, whoever uses it', [b], [], [31, 3000]],
    ['several cards', [a, b], [11], [61, 4000]],
    ['a shared card, by its processes', [sharedB], [12], [31, 200, ['utilization']]],
    ['a whole card and a shared one', [a, sharedB], [11, 12], [61, 1700, ['utilization']]],
    ['a shared card that does not list it', [sharedB], [13, 14], [31, 3000, ['utilization', 'memory']]],
    ['a MIG instance', [{ uuid: 'MIG-x' }], [21], [undefined, 700]],
    ['a MIG instance that does not list it', [{ uuid: 'MIG-x' }], [14], []],
    ['an idle card with no memory of its own', [{ uuid: 'GPU-unified' }], [], [0]],
    ['two cards of which one has gone', [a, { uuid: 'GPU-gone' }], [11], []],
  ])('is told for %s', (_, gpus, pids, [utilizationPercent, mebibytes, wholeCard]) => {
    expect(readingOf({ gpus, members: () => pids }, sample)).toEqual({
      utilizationPercent,
      memoryBytes: mebibytes && mebibytes * MIB,
      wholeCard,
    });
  });
});

const userOf = (gpu) => ({ gpus: [gpu], members: () => [], sampled: vi.fn() });

it('samples once for the whole node, and only while an attempt has a GPU', async () => {
  vi.useFakeTimers();
  onTestFinished(() => vi.useRealTimers());
  const sample = vi.fn(async () => ({ cards: new Map(), processes: [] }));
  const sampler = new GpuSampler(systemClock, { sample });
  const users = [userOf({ uuid: 'GPU-a' }), userOf({ uuid: 'GPU-b' })];
  const stops = users.map((user) => sampler.watch(user));
  await vi.advanceTimersByTimeAsync(6000);
  await Promise.all(users.map((user) => sampler.read(user)));
  for (const stop of stops) stop();
  await vi.advanceTimersByTimeAsync(60_000);
  expect(sample.mock.calls).toEqual([[false], [false]]);
  expect(users[1].sampled).toHaveBeenCalledTimes(2);
});

it('has no figures when nvidia-smi hangs', async () => {
  const sampler = new GpuSampler(systemClock, standIn('sleep 600', 50).tool);
  const user = userOf({ uuid: 'GPU-a', shared: true });
  onTestFinished(sampler.watch(user));
  expect(await sampler.read(user)).toEqual({});
});

it('asks for processes only if it must', async () => {
  const { tool, calls } = standIn(MACHINE);
  await tool.sample(false);
  expect(calls()).toEqual(['--query-gpu=index,uuid,utilization.gpu,memory.used']);
});

describe('the sums over samples', () => {
  const after = (...samples) =>
    measurementsOf(
      samples.reduce((tally, [spanMs, reading]) => withSample(tally, reading, spanMs), EMPTY_TALLY),
    );

  it('weight each by its time, and pass over those that failed', () => {
    const samples = [
      [1000, { utilizationPercent: 100, memoryBytes: 9 }],
      [5000, {}],
      [4000, { utilizationPercent: 0, memoryBytes: 5 }],
    ];
    expect(after(...samples)).toEqual({ meanGpuPercent: 20, peakGpuMemoryBytes: 9 });
    expect(after([5000, {}])).toEqual({});
  });

  it("never take a shared card's memory for the attempt's", () => {
    const reading = { utilizationPercent: 40, memoryBytes: 9, wholeCard: ['utilization', 'memory'] };
    expect(after([1000, reading])).toEqual({ meanGpuPercent: 40, sharedGpu: true });
  });
});
