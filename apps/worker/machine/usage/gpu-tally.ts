// The sums over an attempt's GPU samples, from which its end is reported.
import type { GpuReading, Measurements } from '#contracts';
import type { ProcessNote } from '../journal-format.js';

/** A sample says nothing of a longer time before it, as when the worker was down. */
const LONGEST_SPAN_MS = 10_000;

export type GpuTally = NonNullable<ProcessNote['gpuTally']>;
export type GpuMeasurements = Pick<Measurements, 'meanGpuPercent' | 'sharedGpu' | 'peakGpuMemoryBytes'>;

export const EMPTY_TALLY: GpuTally = { sampledMs: 0, busyMs: 0 };

/** Each sample is weighted by the time since the last, so that those which `berth top` adds do not sway the mean. */
export function withSample(tally: GpuTally, reading: GpuReading, sinceLastMs: number): GpuTally {
  const { utilizationPercent, memoryBytes, wholeCard } = reading;
  const spanMs = utilizationPercent === undefined ? 0 : Math.min(sinceLastMs, LONGEST_SPAN_MS);
  const isOwnMemory = memoryBytes !== undefined && !wholeCard?.includes('memory');
  return {
    sampledMs: tally.sampledMs + spanMs,
    busyMs: tally.busyMs + (spanMs * (utilizationPercent ?? 0)) / 100,
    shared: tally.shared || wholeCard?.includes('utilization'),
    peakBytes: isOwnMemory ? Math.max(tally.peakBytes ?? 0, memoryBytes) : tally.peakBytes,
  };
}

export function measurementsOf({ sampledMs, busyMs, shared, peakBytes }: GpuTally): GpuMeasurements {
  return {
    ...(sampledMs > 0 && { meanGpuPercent: Math.round((100 * busyMs) / sampledMs) }),
    ...(shared && { sharedGpu: true }),
    ...(peakBytes !== undefined && { peakGpuMemoryBytes: peakBytes }),
  };
}
