import { afterEach, beforeEach, describe, expect, it, vi } from 'vitest';
import { systemClock } from './clock.js';
import { randomId } from './host.js';
import { Backoff, retry, runUntil, type RetryPolicy } from './retry.js';

beforeEach(() => {
  vi.useFakeTimers();
});
afterEach(() => {
  vi.useRealTimers();
});

const newHost = () => ({
  clock: systemClock,
  log: { info: vi.fn(), warn: vi.fn(), error: vi.fn() },
  randomId,
});

function pauses(policy: RetryPolicy, failures: number): number[] {
  const backoff = new Backoff(newHost(), policy);
  return Array.from({ length: failures }, () => backoff.failed('down'));
}

describe('a backoff', () => {
  it.each<[string, RetryPolicy, number[]]>([
    ['keeps one pause', { delayMs: 100 }, [100, 100, 100]],
    ['doubles up to a limit', { delayMs: 50, maxDelayMs: 300 }, [50, 100, 200, 300, 300]],
    ['doubles once a round', { delayMs: 50, maxDelayMs: 300, failuresPerDoubling: 2 }, [50, 50, 100, 100]],
  ])('%s', (_name, policy, expected) => {
    expect(pauses(policy, expected.length)).toEqual(expected);
  });

  it('spreads pauses over their upper half', () => {
    const spread = pauses({ delayMs: 100, jitter: true }, 200);
    expect(Math.min(...spread)).toBeGreaterThan(50);
    expect(Math.max(...spread)).toBeLessThanOrEqual(100);
    expect(new Set(spread).size).toBeGreaterThan(20);
  });

  it('warns once for each cause, after the quiet failures, and anew after a success', () => {
    const host = newHost();
    const backoff = new Backoff(host, { delayMs: 1, warning: 'failing', quietFailures: 1 });
    for (const cause of ['quiet', 'a', 'a', 'b', 'b']) backoff.failed(cause);
    backoff.succeeded();
    for (const cause of ['quiet', 'b']) backoff.failed(cause);
    expect(host.log.warn.mock.calls).toEqual(['a', 'b', 'b'].map((cause) => [{ cause }, 'failing']));
  });
});

describe('retry', () => {
  it('returns the first success', async () => {
    const attempt = vi.fn().mockRejectedValueOnce(new Error('down')).mockResolvedValue('done');
    const result = retry(newHost(), { delayMs: 100, retryIf: () => true }, attempt);
    await vi.advanceTimersByTimeAsync(99);
    expect(attempt).toHaveBeenCalledTimes(1);
    await vi.advanceTimersByTimeAsync(1);
    expect(await result).toBe('done');
  });

  it('throws at once what is not to be retried', async () => {
    const attempt = () => Promise.reject(new Error('refused'));
    await expect(retry(newHost(), { delayMs: 100, retryIf: () => false }, attempt)).rejects.toThrow(
      'refused',
    );
  });

  it('tries no more for a caller that stopped during the pause', async () => {
    let wanted = true;
    const attempt = vi.fn().mockRejectedValue(new Error('down'));
    const result = retry(newHost(), { delayMs: 100, retryIf: () => wanted }, attempt).catch(String);
    await vi.advanceTimersByTimeAsync(50);
    wanted = false;
    await vi.advanceTimersByTimeAsync(50);
    expect(await result).toBe('Error: down');
    expect(attempt).toHaveBeenCalledTimes(1);
  });
});

describe('runUntil', () => {
  it('pauses only after a failure, and ends when stopped', async () => {
    const step = vi.fn().mockResolvedValueOnce(undefined).mockRejectedValueOnce(new Error('down'));
    const done = runUntil(newHost(), { delayMs: 100, stopped: () => step.mock.calls.length === 4 }, step);
    await vi.advanceTimersByTimeAsync(99);
    expect(step).toHaveBeenCalledTimes(2);
    await vi.advanceTimersByTimeAsync(1);
    await done;
    expect(step).toHaveBeenCalledTimes(4);
  });
});
