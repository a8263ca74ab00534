// The figures that a report shows, and how each is written. The terminal and the page share them.
import { formatDuration } from '#contracts';
import type { Compared, Figures } from '#domain/whatif';

type Field = { [Name in keyof Figures]: Figures[Name] extends number | null ? Name : never }[keyof Figures];

export interface Measure {
  label: string;
  field: Field;
  format: (value: number) => string;
  /** How a change is told, if not as a percentage of what was. */
  change?: 'points' | 'difference';
  lessIsBetter?: true;
  /** Zero in every run is not worth a row. */
  hideZero?: true;
}

/** Three digits that matter, or all of a larger number's. */
export function formatNumber(value: number): string {
  const digits = Math.abs(value) >= 100 ? { maximumFractionDigits: 0 } : { maximumSignificantDigits: 3 };
  return value.toLocaleString('en-US', digits);
}

export function formatWait(waitMs: number): string {
  return waitMs < 0.5 ? '0s' : formatDuration(waitMs);
}

const formatShare = (share: number): string => `${(100 * share).toFixed(1)}%`;

const time = { format: formatWait, lessIsBetter: true } as const;
const utilisation = { format: formatShare, change: 'points' } as const;
const loss = { format: formatNumber, change: 'difference', lessIsBetter: true } as const;

export const MEAN_WAIT: Measure = { label: 'Mean wait', field: 'meanWaitMs', ...time };
export const P95_WAIT: Measure = { label: 'p95 wait', field: 'p95WaitMs', ...time };
export const SLOWDOWN: Measure = {
  label: 'Mean slowdown',
  field: 'meanSlowdown',
  format: formatNumber,
  lessIsBetter: true,
};
export const CORE_USE: Measure = { label: 'Core utilisation', field: 'cpuUtilisation', ...utilisation };
export const GPU_USE: Measure = { label: 'GPU utilisation', field: 'gpuUtilisation', ...utilisation };
const PREEMPTED: Measure = { label: 'Preempted hours', field: 'preemptedHours', ...loss };
export const COST: Measure = { label: 'Cost', field: 'cost', format: formatNumber, lessIsBetter: true };
const NEVER_STARTED: Measure = { label: 'Never started', field: 'neverStarted', ...loss };

export const MEASURES: Measure[] = [
  MEAN_WAIT,
  P95_WAIT,
  { label: 'Longest wait', field: 'longestWaitMs', ...time },
  SLOWDOWN,
  CORE_USE,
  GPU_USE,
  PREEMPTED,
  { label: 'Preempted GPU-hours', field: 'preemptedGpuHours', ...loss, hideZero: true },
  { label: 'Preemptions', field: 'preemptions', ...loss, hideZero: true },
  COST,
  NEVER_STARTED,
  { label: 'Never restarted', field: 'neverRestarted', ...loss, hideZero: true },
  { label: 'All done after', field: 'lastEndMs', ...time },
];

/** One for each run. */
export function valuesOf({ before, after }: Compared, { field }: Measure): (number | null)[] {
  return after ? [before[field], after[field]] : [before[field]];
}

export function isShown(all: Compared, measure: Measure): boolean {
  return valuesOf(all, measure).some((value) => (measure.hideZero ? value : value !== null));
}

export function formatValue(value: number | null | undefined, { format }: Measure): string {
  return typeof value === 'number' ? format(value) : '-';
}

export function formatRecorded({ recorded }: Compared, measure: Measure): string | undefined {
  const value = (recorded as Partial<Figures> | undefined)?.[measure.field];
  return typeof value === 'number' ? measure.format(value) : undefined;
}

export interface Change {
  text: string;
  verdict?: 'better' | 'worse';
}

export function changeOf(compared: Compared, measure: Measure): Change | undefined {
  const [before, after] = valuesOf(compared, measure);
  if (typeof before !== 'number' || typeof after !== 'number') return undefined;
  if (measure.format(before) === measure.format(after)) return { text: 'same' };
  const size = Math.abs(after - before);
  const percent = (100 * size) / before;
  let text = `${percent < 10 ? formatNumber(Number(percent.toPrecision(2))) : formatNumber(Math.round(percent))}%`;
  if (measure.change === 'points') text = `${(100 * size).toFixed(1)} points`;
  else if (measure.change === 'difference' || before === 0) text = measure.format(size);
  return {
    text: `${after > before ? '+' : '-'}${text}`,
    verdict: measure.lessIsBetter && (after < before ? 'better' : 'worse'),
  };
}

/** A project's row has less room: it has the scarcer resource only, and no column of zeros. */
export function projectMeasures(all: Compared): Measure[] {
  const isUsed = (measure: Measure): boolean => valuesOf(all, measure).some(Boolean);
  return [
    MEAN_WAIT,
    P95_WAIT,
    { ...SLOWDOWN, label: 'Slowdown' },
    isUsed(GPU_USE) ? { ...GPU_USE, label: 'GPU use' } : { ...CORE_USE, label: 'Core use' },
    ...[PREEMPTED, COST, NEVER_STARTED].filter(isUsed),
  ];
}
