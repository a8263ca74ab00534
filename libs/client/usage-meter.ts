// Totals what was held, from the ledger's events.
//
// Replaying them into the cluster's state would need them all, and most tokens see only those of their own projects.
// So the meter keeps its own books, and reads only events that belong to the project which they are about. A project's
// figures are then the same whoever reads them, and whatever else they see.
import type { DeviceGrant, EventData, LedgerEvent, Resources } from '#contracts';

const HOUR_MS = 3_600_000;
const DAY_MS = 24 * HOUR_MS;
const GIB = 2 ** 30;

export const USAGE_KEYS = [
  'project',
  'owner',
  'node',
  'job',
  'name',
  'group',
  'gpu',
  'day',
  'month',
] as const;
export type UsageKey = (typeof USAGE_KEYS)[number];

export interface UsageQuery {
  /** A row for each combination of these. `name` is the job's, `gpu` the model; days and months are UTC's. */
  by: readonly UsageKey[];
  fromMs?: number;
  /** It is not in the period. */
  toMs?: number;
  project?: string;
  owner?: string;
}

export interface UsageTotals {
  attempts: number;
  /** What attempts held while their processes ran. */
  cpuHours: number;
  memoryGibHours: number;
  gpuHours: number;
  /** What groups' bundles held, whether or not anything ran in them. */
  reservedCpuHours: number;
  reservedGpuHours: number;
  /** What processes really used, or null if none was measured. One that still runs, or was lost, is not. */
  usedCpuHours: number | null;
  /** That, of what the same attempts held. */
  usedCpuPercent: number | null;
}

/** A key that does not apply is null, such as the job of a bundle or the GPU of a task that had none. */
export type UsageRow = Partial<Record<UsageKey, string | null>> & UsageTotals;

interface Holding extends Partial<Record<'job' | 'name' | 'group', string>> {
  project: string;
  owner: string;
  node: string;
  resources: Resources;
  devices?: DeviceGrant[];
  cpuMs?: number;
}

interface Sums extends Omit<UsageTotals, 'usedCpuPercent'> {
  /** The part of `cpuHours` that `usedCpuHours` is about. */
  measuredCpuHours: number;
}

interface LiveAttempt {
  placed: EventData<'attempt.placed'>;
  placedAtMs: number;
  startedAtMs?: number;
  releasedAtMs?: number;
}

function gpusOf({ devices = [] }: Holding): DeviceGrant[] {
  return devices.filter(({ gpuIndex, adminAccess }) => gpuIndex !== undefined && !adminAccess);
}

function valueOf(key: UsageKey, held: Holding, atMs: number): string | null {
  if (key === 'day' || key === 'month') return new Date(atMs).toISOString().slice(0, key === 'day' ? 10 : 7);
  if (key !== 'gpu') return held[key] ?? null;
  return [...new Set(gpusOf(held).map(({ gpuModel = 'unknown' }) => gpuModel))].sort().join(' + ') || null;
}

function compareValues(ours: (string | null)[], theirs: (string | null)[]): number {
  const at = ours.findIndex((value, index) => value !== theirs[index]);
  return (ours[at] ?? '') < (theirs[at] ?? '') ? -1 : 1;
}

export class UsageMeter {
  private readonly rows = new Map<string, { values: (string | null)[]; sums: Sums }>();
  // What is live, so that memory follows the rows and not the length of history.
  private readonly jobs = new Map<string, { owner: string; name?: string }>();
  private readonly attempts = new Map<string, LiveAttempt>();
  private readonly groups = new Map<
    string,
    { created: EventData<'group.created'>; bundles: Map<number, Holding & { sinceMs: number }> }
  >();

  constructor(private readonly query: UsageQuery) {}

  see({ type, data, time }: LedgerEvent): void {
    switch (type) {
      case 'job.submitted':
        return void this.jobs.set(data.job, { owner: data.owner, name: data.spec.name });
      case 'job.ended':
        return void this.jobs.delete(data.job);
      case 'attempt.placed':
        return void this.attempts.set(data.attempt, { placed: data, placedAtMs: Date.parse(time) });
      case 'attempt.started':
        return this.note(data.attempt, { startedAtMs: data.startedAtMs });
      case 'attempt.released':
        return this.note(data.attempt, { releasedAtMs: Date.parse(time) });
      case 'attempt.ended':
        return this.endAttempt(data, Date.parse(time));
      case 'group.created':
        return void this.groups.set(data.group, { created: data, bundles: new Map() });
      case 'bundle.placed':
        return this.placeBundle(data, Date.parse(time));
      case 'group.rescheduling':
        return this.releaseBundles(data.group, Date.parse(time), data.bundles);
      case 'group.yielded':
      case 'group.preempted':
      case 'group.removed':
        this.releaseBundles(data.group, Date.parse(time));
        if (type === 'group.removed') this.groups.delete(data.group);
    }
  }

  /** In the order of their keys. What is still held counts until `nowMs`. */
  finish(nowMs: number): UsageRow[] {
    for (const { placed, placedAtMs, startedAtMs, releasedAtMs = nowMs } of this.attempts.values()) {
      const job = this.jobs.get(placed.job);
      if (job && startedAtMs !== undefined)
        this.add('attempt', { ...placed, ...job }, Math.max(placedAtMs, startedAtMs), releasedAtMs);
    }
    for (const group of this.groups.keys()) this.releaseBundles(group, nowMs);
    return [...this.rows.values()]
      .sort((a, b) => compareValues(a.values, b.values))
      .map(({ values, sums: { measuredCpuHours, ...sums } }) => ({
        ...Object.fromEntries(this.query.by.map((key, index) => [key, values[index]])),
        ...sums,
        usedCpuPercent: measuredCpuHours > 0 ? (100 * (sums.usedCpuHours ?? 0)) / measuredCpuHours : null,
      }));
  }

  private note(attempt: string, times: Partial<LiveAttempt>): void {
    Object.assign(this.attempts.get(attempt) ?? {}, times);
  }

  private endAttempt(ended: EventData<'attempt.ended'>, atMs: number): void {
    const { startedAtMs, endedAtMs = atMs, placedAtMs } = ended;
    this.attempts.delete(ended.attempt);
    if (startedAtMs === undefined) return;
    // Ledgers of 0.1.0 hold times by the worker's clock, as it gave them.
    const ranMs = Math.min(endedAtMs - startedAtMs, atMs - placedAtMs);
    const startMs = Math.max(placedAtMs, Math.min(startedAtMs, atMs - ranMs));
    this.add('attempt', { ...ended, name: this.jobs.get(ended.job)?.name }, startMs, startMs + ranMs);
  }

  private placeBundle(placed: EventData<'bundle.placed'>, sinceMs: number): void {
    const group = this.groups.get(placed.group);
    const resources = group?.created.bundles[placed.bundle];
    if (resources)
      group.bundles.set(placed.bundle, { ...placed, owner: group.created.owner, resources, sinceMs });
  }

  /** By default, all that are placed. */
  private releaseBundles(group: string, atMs: number, indexes?: number[]): void {
    const { bundles } = this.groups.get(group) ?? {};
    for (const index of indexes ?? [...(bundles?.keys() ?? [])]) {
      const held = bundles?.get(index);
      if (held) this.add('bundle', held, held.sinceMs, atMs);
      bundles?.delete(index);
    }
  }

  private add(kind: 'attempt' | 'bundle', held: Holding, startMs: number, endMs: number): void {
    const { fromMs = 0, toMs = Infinity, project = held.project, owner = held.owner } = this.query;
    if (project !== held.project || owner !== held.owner) return;
    // One that began and ended at `fromMs` is inside the period.
    if (startMs >= toMs || (endMs <= fromMs && startMs < fromMs)) return;
    const lastMs = Math.min(endMs, toMs);
    const gpus = gpusOf(held).reduce((sum, { shareMillis = 1000 }) => sum + shareMillis / 1000, 0);
    let atMs = Math.max(startMs, fromMs);
    do {
      const untilMs = Math.min(lastMs, this.nextBoundaryMs(atMs));
      const spanMs = Math.max(0, untilMs - atMs);
      const hours = spanMs / HOUR_MS;
      const cpuHours = (hours * held.resources.cpuMillis) / 1000;
      const sums = this.sumsOf(held, atMs);
      atMs = untilMs;
      if (kind === 'bundle') {
        sums.reservedCpuHours += cpuHours;
        sums.reservedGpuHours += hours * gpus;
        continue;
      }
      sums.attempts++;
      sums.cpuHours += cpuHours;
      sums.memoryGibHours += (hours * held.resources.memoryBytes) / GIB;
      sums.gpuHours += hours * gpus;
      if (held.cpuMs === undefined) continue;
      // Only the total is known, so it is spread evenly over the attempt's time.
      const share = endMs > startMs ? spanMs / (endMs - startMs) : 1;
      sums.usedCpuHours = (sums.usedCpuHours ?? 0) + (share * held.cpuMs) / HOUR_MS;
      sums.measuredCpuHours += cpuHours;
    } while (atMs < lastMs);
  }

  /** Where what is held at this time passes into another row. */
  private nextBoundaryMs(atMs: number): number {
    const { by } = this.query;
    if (by.includes('day')) return (Math.floor(atMs / DAY_MS) + 1) * DAY_MS;
    if (!by.includes('month')) return Infinity;
    const date = new Date(atMs);
    return Date.UTC(date.getUTCFullYear(), date.getUTCMonth() + 1);
  }

  private sumsOf(held: Holding, atMs: number): Sums {
    const values = this.query.by.map((key) => valueOf(key, held, atMs));
    const id = JSON.stringify(values);
    const known = this.rows.get(id);
    if (known) return known.sums;
    const sums: Sums = {
      ...{ attempts: 0, cpuHours: 0, memoryGibHours: 0, gpuHours: 0 },
      ...{ reservedCpuHours: 0, reservedGpuHours: 0, usedCpuHours: null, measuredCpuHours: 0 },
    };
    this.rows.set(id, { values, sums });
    return sums;
  }
}
