import { formatBytes, type Load } from '#contracts';
import { formatCount, formatUnits } from '../parts/format.js';

/** One figure of the cluster's load. */
export interface Gauge {
  title: string;
  valueOf(load: Load): number;
  /** Absent for a figure that has no ceiling. */
  totalOf?(load: Load): number;
  format(amount: number): string;
  captionOf(load: Load): string;
}

function share(
  title: string,
  key: 'cpuMillis' | 'memoryBytes' | 'gpuMillis',
  format: Gauge['format'],
): Gauge {
  return {
    title,
    valueOf: (load) => load[key].used,
    totalOf: (load) => load[key].total,
    format,
    captionOf: (load) => `of ${format(load[key].total)}`,
  };
}

export const GAUGES: Gauge[] = [
  share('Cores reserved', 'cpuMillis', formatUnits),
  share('Memory reserved', 'memoryBytes', (amount) => (amount > 0 ? formatBytes(amount) : '0')),
  share('GPUs reserved', 'gpuMillis', formatUnits),
  {
    title: 'Tasks waiting',
    valueOf: (load) => load.waitingTasks,
    format: formatCount,
    captionOf: (load) => `and ${formatCount(load.runningTasks)} running`,
  },
];
