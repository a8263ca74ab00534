import { expect, it } from 'vitest';
import { saturate } from './saturation.js';

it('gives busy projects GPU time within 3% of their weights, and keeps the GPUs in use', () => {
  const shares = saturate({ projects: 3, nodes: 20, days: 1, longestHours: 2, mostGpus: 8, seed: 1 });
  expect(shares.projects.map(({ weight }) => weight)).toEqual([1, 2, 3]);
  expect(shares.projects.filter(({ error }) => Math.abs(error) > 0.03)).toEqual([]);
  expect(shares.gpuUtilisation).toBeGreaterThan(0.8);
}, 180_000);
