import { expect, it } from 'vitest';
import { horizonOf, reservedHorizonOf } from './horizon.js';

const HOUR_MS = 3_600_000;

it('reaches a round time beyond the last, however far', () => {
  expect([0.9, 1, 1000].map((hours) => horizonOf([undefined, hours * HOUR_MS], 0) / HOUR_MS)).toEqual([
    1, 2, 1152,
  ]);
});

it('stretches for maintenance only while the reservations stay in sight', () => {
  const hoursFor = (reservations, ...hours: number[]) =>
    reservedHorizonOf({ reservations, maintenance: hours.map((it) => ({ fromMs: it * HOUR_MS })) }, 0) /
    HOUR_MS;
  expect([hoursFor([{ fromMs: HOUR_MS / 2 }], 2, 300), hoursFor([], 300)]).toEqual([4, 384]);
});
