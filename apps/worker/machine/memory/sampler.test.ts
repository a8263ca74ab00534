import { afterEach, beforeEach, expect, it, vi } from 'vitest';
import { MemorySampler } from './sampler.js';

beforeEach(() => void vi.useFakeTimers());
afterEach(() => void vi.useRealTimers());

/** The task ends after these samples. */
async function watch(limitBytes: number, samples: number[], forMs = 10_000) {
  let killed = false;
  const gauge = { read: () => Promise.resolve(samples.shift()) };
  const sampler = new MemorySampler(gauge, limitBytes, () => (killed = true));
  await vi.advanceTimersByTimeAsync(forMs);
  sampler.stop();
  return { killed, peakBytes: sampler.peakBytes };
}

it.each([
  ['gives no peak for a task that is too short', 100, [5, 50], false, undefined],
  ['gives the highest sample', 100, [5, 50, 20], false, 50],
  ['lets a burst through', 100, [110, 120, 90, 130], false, 130],
  ['kills at the third sample in a row over the limit', 100, [110, 130, 120, 900], true, 130],
  ['only measures without a limit', 0, [110, 130, 120], false, 130],
])('%s', async (_, limitBytes, samples, killed, peakBytes) => {
  expect(await watch(limitBytes, samples)).toEqual({ killed, peakBytes });
});

it('hurries only for a task with more than twice its limit', async () => {
  expect(await watch(100, [201, 201, 201], 80)).toMatchObject({ killed: true });
  expect(await watch(100, [199, 199, 199], 80)).toMatchObject({ killed: false });
});
