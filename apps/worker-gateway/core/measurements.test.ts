import { afterEach, beforeEach, expect, it, vi } from 'vitest';
import { MEASURE_WITHIN_MS } from '#contracts';
import { systemClock } from '#runtime';
import { Measurements, NO_ANSWER } from './measurements.js';

beforeEach(() => void vi.useFakeTimers());
afterEach(() => void vi.useRealTimers());

function worker(protocol = 2) {
  const send = vi.fn();
  return { send, measurements: new Measurements(systemClock, { send }, protocol) };
}

it('matches answers to questions, and takes only the attempts that were asked about', async () => {
  const { send, measurements } = worker();
  const answers = [measurements.ask(['a']), measurements.ask(['b'])];
  const readings = ['a', 'b', 'b'].map((attempt, cpuMillis) => ({ attempt, cpuMillis }));
  for (const [{ request }] of send.mock.calls.toReversed()) measurements.answered(request, readings);
  expect(await Promise.all(answers)).toEqual([{ readings: [readings[0]] }, { readings: [readings[1]] }]);
});

it('gives up on a silent worker, and sends it only so many questions', async () => {
  const { send, measurements } = worker();
  const answers = Array.from({ length: 100 }, () => measurements.ask(['a']));
  vi.advanceTimersByTime(MEASURE_WITHIN_MS);
  expect(await Promise.all(answers)).toEqual(answers.map(() => NO_ANSWER));
  expect(send).toHaveBeenCalledTimes(32);
});

it('asks nothing of a worker of protocol 1, which would refuse it', async () => {
  const { send, measurements } = worker(1);
  expect(await measurements.ask(['a'])).toEqual({ readings: [], silence: 'old-worker' });
  expect(send).not.toHaveBeenCalled();
});
