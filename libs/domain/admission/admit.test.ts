import { describe, expect, it, vi } from 'vitest';
import { declineOf } from './admit.js';

const busy = { shuttingDown: false, holding: 1, maxTasks: 2 };
const idle = { ...busy, holding: 0 };

describe('admission', () => {
  it.each([
    ['shutting down', { ...idle, shuttingDown: true }, 0, { reason: 'shutting-down', idle: true }],
    ['at its task limit', { ...busy, holding: 2 }, 0, { reason: 'task-limit', idle: false }],
    ['short of memory', busy, 101, { reason: 'load', idle: false, neededBytes: 101, freeBytes: 100 }],
    ['busy, though it admits when idle', { ...busy, admitsWhenIdle: true }, 101, { reason: 'load' }],
    ['idle, without the flag', idle, 101, { reason: 'load', idle: true }],
  ])('a worker declines when %s', (_, worker, neededBytes, decline) => {
    expect(declineOf(worker, neededBytes, () => 100)).toMatchObject(decline);
  });

  it('admits what just fits, and anything when free memory is unknown', () => {
    expect(declineOf(busy, 100, () => 100)).toBeUndefined();
    expect(declineOf(busy, 1e12, () => undefined)).toBeUndefined();
  });

  it.each([
    ['a task that reserves no memory', busy, 0],
    ['an idle worker that admits when idle', { ...idle, admitsWhenIdle: true }, 1e12],
  ])('reads nothing for %s', (_, worker, neededBytes) => {
    const read = vi.fn(() => 0);
    expect(declineOf(worker, neededBytes, read)).toBeUndefined();
    expect(read).not.toHaveBeenCalled();
  });
});
