// What a job's attempts used of what they reserved. Only sums are kept, so a million tasks take no more room than one.
import type { EndedAttempt, JobUsage } from '#contracts';
import type { Job, UsageSums } from '../entities.js';

const NOTHING: UsageSums = { attempts: 0, ranMs: 0, cpuMs: 0, reservedCpuMs: 0, gpuMs: 0, busyGpuMs: 0 };

/** An attempt that never ran, or was lost with its node, has no measurements and changes nothing. */
export function noteUsage(job: Job, ended: EndedAttempt): void {
  const { startedAtMs, endedAtMs, pausedMs = 0, cpuMs, resources } = ended;
  if (startedAtMs === undefined || endedAtMs === undefined || cpuMs === undefined) return;
  const ranMs = Math.max(0, endedAtMs - startedAtMs - pausedMs);
  // A snapshot that is being written may share the earlier sums.
  const sums = (job.usage = { ...(job.usage ?? NOTHING) });
  sums.attempts++;
  sums.ranMs += ranMs;
  sums.cpuMs += cpuMs;
  sums.reservedCpuMs += (ranMs * resources.cpuMillis) / 1000;

  const { peakMemoryBytes, meanGpuPercent, sharedGpu, peakGpuMemoryBytes } = ended;
  if (peakMemoryBytes !== undefined && peakMemoryBytes >= (sums.memory?.peakBytes ?? 0))
    sums.memory = { peakBytes: peakMemoryBytes, reservedBytes: resources.memoryBytes };
  if (meanGpuPercent !== undefined) {
    sums.gpuMs += ranMs;
    sums.busyGpuMs += (ranMs * meanGpuPercent) / 100;
    if (sharedGpu) sums.sharedGpu = true;
  }
  if (peakGpuMemoryBytes !== undefined)
    sums.peakGpuMemoryBytes = Math.max(sums.peakGpuMemoryBytes ?? 0, peakGpuMemoryBytes);
}

/** A worker may report any figure, and a summary holds only safe integers. */
const whole = (figure: number): number => Math.min(Number.MAX_SAFE_INTEGER, Math.round(figure));

export function usageOf({ usage }: Job): JobUsage | undefined {
  if (!usage?.ranMs) return undefined;
  const { attempts, ranMs, cpuMs, reservedCpuMs, memory, gpuMs, busyGpuMs } = usage;
  return {
    attempts,
    ranMs: whole(ranMs),
    meanCpuMillis: whole((1000 * cpuMs) / ranMs),
    reservedCpuMillis: whole((1000 * reservedCpuMs) / ranMs),
    peakMemoryBytes: memory?.peakBytes,
    reservedMemoryBytes: memory?.reservedBytes || undefined,
    meanGpuPercent: gpuMs > 0 ? whole((100 * busyGpuMs) / gpuMs) : undefined,
    sharedGpu: usage.sharedGpu,
    peakGpuMemoryBytes: usage.peakGpuMemoryBytes,
  };
}
