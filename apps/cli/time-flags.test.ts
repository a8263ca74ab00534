import { afterEach, beforeEach, expect, it, vi } from 'vitest';
import { futureTimeFlag } from './time-flags.js';

// In Berlin it is 15:00, and the clocks go forward in the coming night.
beforeEach(() => {
  vi.stubEnv('TZ', 'Europe/Berlin');
  vi.setSystemTime('2027-03-27T14:00:00Z');
});
afterEach(() => {
  vi.unstubAllEnvs();
  vi.useRealTimers();
});

it.each([
  ['+2h', '03-27T16:00'],
  ['2h', '03-27T16:00'],
  ['in 1d2h', '03-28T16:00'],
  ['now', '03-27T14:00'],
  ['18:00', '03-27T17:00'],
  ['9:30', '03-28T07:30'],
  ['18:00Z', '03-27T18:00'],
  ['2027-04-01', '03-31T22:00'],
  ['2027-04-01 18:00', '04-01T16:00'],
  ['2027-04-01T18:00:00Z', '04-01T18:00'],
  ['2027-04-01T18:00-05:00', '04-01T23:00'],
])('reads %s as %s UTC', (typed, utc) => {
  expect(futureTimeFlag(typed)).toBe(Date.parse(`2027-${utc}Z`));
});

it.each([
  ['2027-03-27 14:00', /in the past, by 1h/],
  ['2h ago', /in the past, by 2h/],
  ['2127-01-01', /more than 3650d ahead/],
  ...['18', '25:00', '2028-02-30', '-2h', 'soon', ''].map(
    (typed) => [typed, /Expected a time such as/] as const,
  ),
])('refuses "%s"', (typed, message) => {
  expect(() => futureTimeFlag(typed)).toThrow(message);
});
