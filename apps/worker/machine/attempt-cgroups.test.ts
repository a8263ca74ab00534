// The test plays the kernel, in an ordinary folder. scripts/cgroup-v2-proof has the real one.
import { mkdtempSync, readFileSync, rmSync, writeFileSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { afterEach, beforeEach, expect, it, vi } from 'vitest';
import { AttemptCgroups } from './attempt-cgroups.js';

const MIB = 2 ** 20;
let base: string;
let cgroups: AttemptCgroups;
let folder: string;

beforeEach(() => {
  vi.useFakeTimers();
  base = mkdtempSync(join(tmpdir(), 'berth-cgroups-'));
  cgroups = new AttemptCgroups(base);
  folder = cgroups.create('a', 512 * MIB);
});
afterEach(() => {
  vi.useRealTimers();
  rmSync(base, { recursive: true });
});

/** In MiB. `peak` and `faulted` are since the cgroup was made. */
function show({ anon = 0, cache = 0, peak = anon + cache, faulted = anon }: Record<string, number>): void {
  const stat = `inactive_anon ${anon * MIB}\nactive_file ${cache * MIB}\npgfault ${(faulted * MIB) / 4096}\n`;
  writeFileSync(join(folder, 'memory.stat'), stat);
  writeFileSync(join(folder, 'memory.peak'), `${peak * MIB}\n`);
}

async function hold(state: Record<string, number>): Promise<void> {
  show(state);
  await vi.advanceTimersByTimeAsync(500);
}

it.each([
  ['leaves out file cache', { anon: 20, cache: 400 }, 20],
  ['leaves out the cache of a file that came and went between two samples', { anon: 20, peak: 300 }, 20],
  ['has a burst between two samples', { anon: 20, cache: 100, peak: 300, faulted: 200 }, 200],
])('the peak %s', async (_, state, mib) => {
  await hold({ anon: 20 });
  await hold(state);
  expect(cgroups.finish('a')).toMatchObject({ oomKilled: false, peakBytes: mib * MIB });
});

it('the peak has a burst after the last sample', async () => {
  await hold({ anon: 20 });
  show({ peak: 200, faulted: 200 });
  expect(cgroups.finish('a').peakBytes).toBe(200 * MIB);
});

it('gives no peak for a task that is too short', () => {
  show({ cache: 400 });
  expect(cgroups.finish('a').peakBytes).toBeUndefined();
});

it.each([
  ['its limit, when the kernel killed it there', 'oom 1\noom_kill 1\n', 512],
  ['what it had, when the machine ran out', 'oom 0\noom_kill 1\n', 20],
])("a killed task's peak is %s", async (_, events, mib) => {
  await hold({ anon: 20, cache: 492 });
  writeFileSync(join(folder, 'memory.events'), events);
  expect(cgroups.finish('a')).toMatchObject({ oomKilled: true, peakBytes: mib * MIB });
});

it('measures the cgroups that an earlier worker left', async () => {
  const next = new AttemptCgroups(base);
  await hold({ anon: 20, peak: 500, faulted: 900 });
  expect(next.finish('a').peakBytes).toBe(20 * MIB);
});

it('sets a limit again that the kernel has forgotten, and says that its count is not whole', () => {
  expect(new AttemptCgroups(base).adopt('a', 512 * MIB)).toBe(true);
  writeFileSync(join(folder, 'memory.max'), 'max\n');
  expect(new AttemptCgroups(base).adopt('a', 512 * MIB)).toBe(false);
  expect(readFileSync(join(folder, 'memory.max'), 'utf8')).toBe(String(512 * MIB));
});
