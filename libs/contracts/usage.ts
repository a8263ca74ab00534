// What tasks use of what they reserve: right now, as their worker reads it, and in sum once they have ended.
import { z } from 'zod';
import { count, id } from './names.js';
import { formatBytes } from './quantity.js';
import { counted } from './wording.js';

export const percent = z.int().min(0).max(100);

/** Of all of an attempt's GPUs together. A figure that is absent is not known. */
const gpuReading = z.object({
  /** The share of the time in which they ran something, as their mean. */
  utilizationPercent: percent.optional(),
  memoryBytes: count.optional(),
  /** The figures that are those of a whole card, which the attempt shares with others. */
  wholeCard: z
    .array(z.enum(['utilization', 'memory']))
    .max(2)
    .optional(),
});
export type GpuReading = z.infer<typeof gpuReading>;

/** What all processes of a running attempt use. A figure that is absent is not known. */
export const reading = z.object({
  /** Thousandths of a core, over the last half second. */
  cpuMillis: count.optional(),
  memoryBytes: count.optional(),
  gpu: gpuReading.optional(),
});
export type Reading = z.infer<typeof reading>;

export const attemptReading = reading.extend({ attempt: id });
export type AttemptReading = z.infer<typeof attemptReading>;

/** How many attempts are measured in one request. */
export const MAX_READINGS = 1000;

/** What a job's ended attempts used. Means are weighted by time, and are for one task. */
export const jobUsage = z.strictObject({
  /** How many attempts were measured, and how long they ran in all. */
  attempts: count,
  ranMs: count,
  meanCpuMillis: count,
  reservedCpuMillis: count,
  /** The highest of any attempt, and what that attempt reserved, if anything. */
  peakMemoryBytes: count.optional(),
  reservedMemoryBytes: count.optional(),
  meanGpuPercent: percent.optional(),
  /** That mean includes the work of others, with which it shared a card. */
  sharedGpu: z.literal(true).optional(),
  peakGpuMemoryBytes: count.optional(),
});
export type JobUsage = z.infer<typeof jobUsage>;

/** To a hundredth of a core, which is as fine as it is measured. */
export function formatCores(cpuMillis: number): string {
  return (cpuMillis / 1000).toFixed(2);
}

function formatShare(used: number, reserved: number): string {
  return `${Math.round((100 * used) / reserved)}%`;
}

function formatCpuUse({ meanCpuMillis: mean, reservedCpuMillis: reserved }: JobUsage): string {
  if (reserved === 0) return `${formatCores(mean)} cores on average`;
  const cores = counted(reserved / 1000, 'core');
  return `${formatCores(mean)} of ${cores} on average (${formatShare(mean, reserved)})`;
}

function formatMemoryUse(peakBytes: number, reservedBytes: number | undefined): string {
  if (!reservedBytes) return `${formatBytes(peakBytes)} of memory at most (none was reserved)`;
  const sizes = `${formatBytes(peakBytes)} of ${formatBytes(reservedBytes)}`;
  return `${sizes} of memory at most (${formatShare(peakBytes, reservedBytes)})`;
}

/** Such as "0.98 of 4 cores on average (25%), 1.2Gi of 8Gi of memory at most (15%)". */
export function formatJobUsage(usage: JobUsage): string {
  const { peakMemoryBytes, reservedMemoryBytes, meanGpuPercent, sharedGpu, peakGpuMemoryBytes } = usage;
  const parts = [formatCpuUse(usage)];
  if (peakMemoryBytes !== undefined) parts.push(formatMemoryUse(peakMemoryBytes, reservedMemoryBytes));
  if (meanGpuPercent !== undefined)
    parts.push(`${meanGpuPercent}% of GPU time${sharedGpu ? ' (by all who shared the card)' : ''}`);
  if (peakGpuMemoryBytes !== undefined)
    parts.push(`${formatBytes(peakGpuMemoryBytes)} of GPU memory at most`);
  return parts.join(', ');
}
