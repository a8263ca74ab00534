import type { Measurements } from '#contracts';
import type { CgroupUsage } from './attempt-cgroups.js';

/** What an attempt used: by a cgroup or the samples, and by what its keeper reaped, if that lived to tell. */
export function usageOf(
  measured: CgroupUsage,
  reaped: { cpuMs: number; peakKib: number } | undefined,
): Pick<Measurements, 'cpuMs' | 'peakMemoryBytes'> {
  const peakMemoryBytes = Math.max(measured.peakBytes ?? 0, (reaped?.peakKib ?? 0) * 1024) || undefined;
  return { cpuMs: measured.cpuMs ?? reaped?.cpuMs, peakMemoryBytes };
}
