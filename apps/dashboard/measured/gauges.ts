// What is used of each resource, beside what is reserved.
import { formatBytes, type JobUsage, type RunningTask } from '#contracts';
import { formatUnits } from '../parts/format.js';

/** A GPU is idle while it runs something for less of the time than this. */
export const IDLE_PERCENT = 5;

export interface Gauge {
  /** Such as "1.5 of 4". */
  text: string;
  /** Of the reservation, which a task may exceed. Absent if either is not known. */
  share?: number;
  isIdle?: boolean;
}

export const RESOURCES = ['GPU', 'GPU memory', 'CPU', 'Memory'] as const;
export type Gauges = Partial<Record<(typeof RESOURCES)[number], Gauge>>;

type Amounts = [used: number | undefined, reserved: number | undefined];

function gaugeOf([used, reserved]: Amounts, format: (amount: number) => string): Gauge {
  const shown = used === undefined ? 'unknown' : used > 0 ? format(used) : '0';
  if (!reserved) return { text: shown };
  return { text: `${shown} of ${format(reserved)}`, share: used === undefined ? undefined : used / reserved };
}

function gpuGaugeOf(percent: number | undefined, gpuMillis: number | undefined, isShared = false): Gauge {
  const held = gpuMillis ? ` of ${formatUnits(gpuMillis)}` : '';
  if (percent === undefined) return { text: `unknown${held}` };
  const text = isShared ? `${percent}% of a shared card` : `${percent}%${held}`;
  return { text, share: percent / 100, isIdle: percent < IDLE_PERCENT };
}

export function isIdle({ used }: RunningTask): boolean {
  return (used?.gpu?.utilizationPercent ?? Infinity) < IDLE_PERCENT;
}

export const gpusOf = (tasks: RunningTask[]): number =>
  tasks.reduce((sum, { reserved }) => sum + (reserved.gpuMillis ?? 0), 0);

/** Over the tasks whose use is known, if any is, so that an unheard node does not pass for an idle one. */
function sumOf(tasks: RunningTask[], amountsOf: (task: RunningTask) => Amounts): Amounts {
  const all = tasks.map(amountsOf);
  const known = all.filter(([used]) => used !== undefined);
  const total = (rows: Amounts[], at: 0 | 1): number => rows.reduce((sum, row) => sum + (row[at] ?? 0), 0);
  if (known.length === 0) return [undefined, total(all, 1)];
  // The use of a task that reserved nothing is no share of what the others did.
  return [total(known, 0), known.every(([, reserved]) => reserved) ? total(known, 1) : undefined];
}

/** Of one task, or of several together. */
export function gaugesOf(tasks: RunningTask[]): Gauges {
  const gauges: Gauges = {
    CPU: gaugeOf(
      sumOf(tasks, ({ used, reserved }) => [used?.cpuMillis, reserved.cpuMillis]),
      formatUnits,
    ),
    Memory: gaugeOf(
      sumOf(tasks, ({ used, reserved }) => [used?.memoryBytes, reserved.memoryBytes]),
      formatBytes,
    ),
  };
  const holders = tasks.filter(({ reserved }) => reserved.gpuMillis);
  if (holders.length === 0) return gauges;
  const [busy, gpuMillis = 0] = sumOf(holders, ({ used, reserved: { gpuMillis: held = 0 } }) => {
    const percent = used?.gpu?.utilizationPercent;
    return [percent && percent * held, held];
  });
  const isShared = holders.length === 1 && holders[0]?.used?.gpu?.wholeCard?.includes('utilization');
  const memory = sumOf(holders, ({ used, reserved }) => [
    // What a whole card holds says nothing of one task that shares it.
    used?.gpu?.wholeCard?.includes('memory') ? undefined : used?.gpu?.memoryBytes,
    reserved.gpuMemoryBytes,
  ]);
  return {
    ...gauges,
    GPU: gpuGaugeOf(busy && Math.round(busy / gpuMillis), gpuMillis, isShared),
    'GPU memory': gaugeOf(memory, formatBytes),
  };
}

/** For one task: means over time of CPU and GPU, and the peaks of memory. */
export function gaugesOfEnded(usage: JobUsage, gpuMillis: number | undefined): Gauges {
  const { meanGpuPercent, peakGpuMemoryBytes, peakMemoryBytes } = usage;
  return {
    CPU: gaugeOf([usage.meanCpuMillis, usage.reservedCpuMillis], formatUnits),
    Memory:
      peakMemoryBytes === undefined
        ? undefined
        : gaugeOf([peakMemoryBytes, usage.reservedMemoryBytes], formatBytes),
    GPU:
      meanGpuPercent === undefined && !gpuMillis
        ? undefined
        : gpuGaugeOf(meanGpuPercent, gpuMillis, usage.sharedGpu),
    'GPU memory':
      peakGpuMemoryBytes === undefined ? undefined : gaugeOf([peakGpuMemoryBytes, 0], formatBytes),
  };
}

/** Idle holders of GPUs by how many they hold, the other holders by their use, and then the rest as they came. */
export function idlestFirst(tasks: RunningTask[]): RunningTask[] {
  const rankOf = (task: RunningTask): number => {
    const { gpuMillis } = task.reserved;
    if (!gpuMillis) return Number.MAX_SAFE_INTEGER;
    return isIdle(task) ? -gpuMillis : (task.used?.gpu?.utilizationPercent ?? 101);
  };
  return tasks.toSorted((a, b) => rankOf(a) - rankOf(b));
}
