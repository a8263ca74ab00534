// Adds holdings up. Every sum is a whole number, so the totals are the same to the last digit in whatever order and
// in whatever parts they are added: one holding at a time in a replay, or from gcs's rollups.
import { z } from 'zod';
import type { Holding } from './holdings.js';
import type { UsageKey, UsageQuery, UsageRow } from './query.js';

const HOUR_MS = 3_600_000;
const DAY_MS = 24 * HOUR_MS;
const GIB = 2 ** 30;
const NS_PER_MS = 1_000_000n;
/** About what a row's sums take in JSON. */
const SUMS_BYTES = 130;

/** Amounts are in thousandths of a core or GPU, or in bytes, times milliseconds. */
const SUMS = [
  'attempts',
  // An attempt counts in each month or day that it ran in.
  'attemptMonths',
  'attemptDays',
  'cpu',
  'memory',
  'gpu',
  'reservedCpu',
  'reservedGpu',
  // How many attempts had their CPU time measured, that time, and their part of `cpu`.
  'measured',
  'usedCpuNs',
  'measuredCpu',
] as const;
type Sums = Record<(typeof SUMS)[number], bigint>;

type Values = (string | null)[];

export const summedRow = z
  .tuple([z.array(z.string().nullable()), z.array(z.string())])
  .describe(`The values of the keys, and these sums as whole numbers: ${SUMS.join(', ')}.`);
export type SummedRow = z.infer<typeof summedRow>;

let latestDay = { number: NaN, text: '' };

/** Most holdings lie in the same day as the one before. */
function dayOf(atMs: number): string {
  const number = Math.floor(atMs / DAY_MS);
  if (number !== latestDay.number) latestDay = { number, text: new Date(atMs).toISOString().slice(0, 10) };
  return latestDay.text;
}

const monthOf = (day: string): string => day.slice(0, 7);

function valueOf(key: UsageKey, { terms, node }: Holding, atMs: number): string | null {
  if (key === 'day') return dayOf(atMs);
  if (key === 'month') return monthOf(dayOf(atMs));
  return key === 'node' ? node : terms[key];
}

/** A key's value in a row that was summed by `keys`. */
export function valueIn(keys: readonly UsageKey[], values: Values, key: UsageKey): string | null {
  if (key === 'month' && !keys.includes(key)) return monthOf(valueIn(keys, values, 'day') ?? '');
  return values[keys.indexOf(key)] ?? null;
}

/** Only the total is known, so it is spread evenly over the attempt's time. */
function usedNsBetween({ startMs, endMs }: Holding, cpuMs: number, fromMs: number, toMs: number): bigint {
  const totalNs = BigInt(cpuMs) * NS_PER_MS;
  if (endMs <= startMs || toMs - fromMs === endMs - startMs) return totalNs;
  const upTo = (atMs: number): bigint => (totalNs * BigInt(atMs - startMs)) / BigInt(endMs - startMs);
  return upTo(toMs) - upTo(fromMs);
}

function compareValues(ours: Values, theirs: Values): number {
  const at = ours.findIndex((value, index) => value !== theirs[index]);
  return (ours[at] ?? '') < (theirs[at] ?? '') ? -1 : 1;
}

function noSums(): Sums {
  // prettier-ignore
  return {
    attempts: 0n, attemptMonths: 0n, attemptDays: 0n, cpu: 0n, memory: 0n, gpu: 0n,
    reservedCpu: 0n, reservedGpu: 0n, measured: 0n, usedCpuNs: 0n, measuredCpu: 0n,
  };
}

export class UsageSums {
  /** About what its rows take in JSON. */
  bytes = 0;
  private readonly byValues = new Map<string, { values: Values; sums: Sums }>();

  constructor(readonly query: UsageQuery) {}

  get size(): number {
    return this.byValues.size;
  }

  /** Counts the part of it that lies in the period. */
  add(holding: Holding): void {
    const { terms, startMs, endMs, cpuMs } = holding;
    const { by, fromMs = 0, toMs = Infinity, project = terms.project, owner = terms.owner } = this.query;
    if (project !== terms.project || owner !== terms.owner) return;
    // One that began and ended at `fromMs` is inside the period.
    if (startMs >= toMs || (endMs <= fromMs && startMs < fromMs)) return;
    const [firstMs, lastMs] = [Math.max(startMs, fromMs), Math.min(endMs, toMs)];
    let untilMs = firstMs;
    do {
      const atMs = untilMs;
      untilMs = Math.max(atMs, Math.min(lastMs, this.nextBoundaryMs(atMs)));
      const spanMs = BigInt(untilMs - atMs);
      const [cpu, gpu] = [spanMs * BigInt(terms.cpuMillis), spanMs * BigInt(terms.gpuMillis)];
      const sums = this.sumsOf(by.map((key) => valueOf(key, holding, atMs)));
      if (terms.kind === 'bundle') {
        sums.reservedCpu += cpu;
        sums.reservedGpu += gpu;
        continue;
      }
      if (atMs === firstMs) sums.attempts++;
      if (atMs === firstMs || dayOf(atMs).endsWith('-01')) sums.attemptMonths++;
      sums.attemptDays++;
      sums.cpu += cpu;
      sums.memory += spanMs * BigInt(terms.memoryBytes);
      sums.gpu += gpu;
      if (cpuMs === null) continue;
      sums.measured++;
      sums.usedCpuNs += usedNsBetween(holding, cpuMs, atMs, untilMs);
      sums.measuredCpu += cpu;
    } while (untilMs < lastMs);
  }

  /** Counts all of a row that was summed by `keys`, which are this query's or finer ones. */
  merge(keys: readonly UsageKey[], [values, amounts]: SummedRow): void {
    const sums = this.sumsOf(this.query.by.map((key) => valueIn(keys, values, key)));
    SUMS.forEach((name, index) => {
      if (amounts[index] !== '0') sums[name] += BigInt(amounts[index] ?? 0);
    });
  }

  *summed(): Generator<SummedRow> {
    for (const { values, sums } of this.byValues.values())
      yield [values, SUMS.map((name) => String(sums[name]))];
  }

  /** In the order of their keys. */
  totals(): UsageRow[] {
    const { by } = this.query;
    const attempts = by.includes('day') ? 'attemptDays' : by.includes('month') ? 'attemptMonths' : 'attempts';
    const hoursOf = (amount: bigint, unit = 1000): number => Number(amount) / unit / HOUR_MS;
    return [...this.byValues.values()]
      .sort((a, b) => compareValues(a.values, b.values))
      .map(({ values, sums }) => ({
        ...Object.fromEntries(by.map((key, index) => [key, values[index]])),
        attempts: Number(sums[attempts]),
        cpuHours: hoursOf(sums.cpu),
        memoryGibHours: hoursOf(sums.memory, GIB),
        gpuHours: hoursOf(sums.gpu),
        reservedCpuHours: hoursOf(sums.reservedCpu),
        reservedGpuHours: hoursOf(sums.reservedGpu),
        usedCpuHours: sums.measured > 0 ? hoursOf(sums.usedCpuNs, Number(NS_PER_MS)) : null,
        // A thousandth of a core uses 1,000 ns in a millisecond.
        usedCpuPercent: sums.measuredCpu > 0 ? Number(sums.usedCpuNs) / Number(sums.measuredCpu) / 10 : null,
      }));
  }

  /** Where what is held at this time passes into another row. */
  private nextBoundaryMs(atMs: number): number {
    const { by } = this.query;
    if (by.includes('day')) return (Math.floor(atMs / DAY_MS) + 1) * DAY_MS;
    if (!by.includes('month')) return Infinity;
    const date = new Date(atMs);
    return Date.UTC(date.getUTCFullYear(), date.getUTCMonth() + 1);
  }

  private sumsOf(values: Values): Sums {
    const id = JSON.stringify(values);
    let row = this.byValues.get(id);
    if (!row) {
      this.byValues.set(id, (row = { values, sums: noSums() }));
      this.bytes += SUMS_BYTES + (/^[ -~]*$/.test(id) ? id.length : 3 * id.length);
    }
    return row.sums;
  }
}
