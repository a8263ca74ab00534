import type { Measurements } from '#contracts';
import type { CgroupUsage } from './attempt-cgroups.js';

/**
 * What an attempt used: by a cgroup or the samples, and by what its keeper reaped, if that lived to tell.
 * The peak of a reaped process is of no use, as it counts mapped files and the pages of the keeper that forked it.
 */
export function usageOf(
  measured: CgroupUsage,
  reaped: { cpuMs: number } | undefined,
): Pick<Measurements, 'cpuMs' | 'peakMemoryBytes'> {
  return { cpuMs: measured.cpuMs ?? reaped?.cpuMs, peakMemoryBytes: measured.peakBytes };
}
