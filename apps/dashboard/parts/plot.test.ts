import { expect, it } from 'vitest';
import { Plot, spanAt, stepFrom } from './plot.js';

const SPANS = [
  { fromMs: 0, untilMs: 20 },
  { fromMs: 20, untilMs: 40 },
  { fromMs: 70, untilMs: 100 },
];
const short = (path: string) => path.replaceAll('.00', '');

it('draws nothing across a gap, and marks it', () => {
  const plot = new Plot(SPANS, 10);
  expect(short(plot.line([5, 10, 1]))).toBe('M0 50H20V0H40M70 90H100');
  expect(short(plot.area([5, 10, 1]))).toBe('M0 100V50H20V0H40V100ZM70 100V90H100V100Z');
  expect(short(plot.gaps())).toBe('M40 0H70V100H40Z');
  expect(short(new Plot(SPANS.slice(0, 1), 10, 80).gaps())).toBe('M25 0H100V100H25Z');
});

it('has no figures in a gap, and steps over it', () => {
  expect([20, 50, 100].map((atMs) => spanAt(SPANS, atMs))).toEqual([1, -1, 2]);
  expect([undefined, 70, 0].map((atMs) => stepFrom(SPANS, atMs, -1))).toEqual([70, 20, 0]);
  expect([20, 70].map((atMs) => stepFrom(SPANS, atMs, 1))).toEqual([70, undefined]);
});
