import { expect, it } from 'vitest';
import { formatJobUsage, jobUsage } from '#contracts';
import { TestLedger } from '../../testing/index.js';
import { summarizeJob } from '../summaries.js';

const GIB = 2 ** 30;

/** Runs one task for each measurement, with a restart of gcs after each. */
function usageAfter(request, ...measurements) {
  const ledger = new TestLedger();
  ledger.join('a');
  const job = ledger.submit({ ...request, array: measurements.length });
  for (const { ranMs, ...measured } of measurements) {
    const [attempt] = ledger.start(job, 'a');
    const startedAtMs = ledger.nowMs;
    ledger.nowMs += ranMs;
    ledger.end(attempt, { exitCode: 0, startedAtMs, endedAtMs: ledger.nowMs, ...measured });
    ledger.restart();
  }
  return jobUsage.optional().parse(summarizeJob(ledger.job(job)).usage);
}

it('weights each attempt by the time that it ran unpaused, and keeps the highest peak', () => {
  const usage = usageAfter(
    { cpu: 4, memory: '8Gi' },
    { ranMs: 30_000, cpuMs: 15_000, peakMemoryBytes: 2 * GIB },
    { ranMs: 50_000, pausedMs: 40_000, cpuMs: 25_000, peakMemoryBytes: GIB },
  );
  expect(usage).toMatchObject({ attempts: 2, ranMs: 40_000, meanCpuMillis: 1000, reservedCpuMillis: 4000 });
  expect(formatJobUsage(usage)).toBe('1.00 of 4 cores on average (25%), 2Gi of 8Gi of memory at most (25%)');
});

it('takes the mean of a GPU only over the attempts in which it was measured', () => {
  const usage = usageAfter(
    {},
    { ranMs: 1000, cpuMs: 500, meanGpuPercent: 20, peakGpuMemoryBytes: 3 * GIB },
    { ranMs: 3000, cpuMs: 1500, meanGpuPercent: 100, sharedGpu: true, peakGpuMemoryBytes: GIB },
    { ranMs: 6000, cpuMs: 3000, peakMemoryBytes: GIB },
  );
  expect(formatJobUsage(usage)).toBe(
    '0.50 of 1 core on average (50%), 1Gi of memory at most (none was reserved), ' +
      '80% of GPU time (by all who shared the card), 3Gi of GPU memory at most',
  );
});

it('says nothing of attempts that were not measured', () => {
  expect(usageAfter({}, { ranMs: 1000 })).toBeUndefined();
  expect(usageAfter({}, { ranMs: 0, cpuMs: 1 })).toBeUndefined();
  expect(usageAfter({}, { ranMs: 9000 }, { ranMs: 1000, cpuMs: 1000 })).toMatchObject({
    meanCpuMillis: 1000,
  });
});
