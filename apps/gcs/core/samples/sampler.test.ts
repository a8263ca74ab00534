import { expect, it } from 'vitest';
import { emptyCluster } from '#domain/cluster';
import { systemClock } from '#runtime';
import { Sampler } from './sampler.js';

it('keeps a bounded history that is fine in the present and still reaches its start', () => {
  const cluster = emptyCluster();
  const now = () => cluster.position * 1000;
  const sampler = new Sampler(cluster, { ...systemClock, now, elapsedMs: now });
  for (; cluster.position < 5000; cluster.position++) sampler.sampleIfDue();

  const times = sampler.history().map(({ atMs }) => atMs);
  expect(times).toHaveLength(601);
  expect(times[0]).toBe(0);
  expect(times.filter((atMs) => atMs > now() - 60_000).length).toBeGreaterThanOrEqual(60);
  expect(Math.max(...times.slice(1).map((atMs, index) => atMs - times[index]!))).toBeLessThan(now() / 20);
});
