import type { DeviceGrant, LedgerEvent, Resources } from '#contracts';
import { emptyCluster, evolve, timeOf, type Bundle } from '../cluster/index.js';

const HOUR_MS = 3_600_000;
const GIB = 2 ** 30;

export type UsageKey = 'project' | 'owner' | 'node';

export class Usage {
  attempts = 0;
  /** What attempts held while their processes ran. */
  cpuHours = 0;
  memoryGibHours = 0;
  gpuHours = 0;
  /** What groups' bundles held, whether or not anything ran in them. */
  reservedCpuHours = 0;
  reservedGpuHours = 0;
}

type Allocation = Record<UsageKey, string> & { resources: Resources; devices?: DeviceGrant[] };

function gpusOf({ devices = [] }: Allocation): number {
  const gpus = devices.filter(({ gpuIndex, adminAccess }) => gpuIndex !== undefined && !adminAccess);
  return gpus.reduce((sum, { shareMillis = 1000 }) => sum + shareMillis / 1000, 0);
}

/** Totals what was held inside a period. */
export class UsageMeter {
  private readonly cluster = emptyCluster();
  private readonly totals = new Map<string, Usage>();
  private readonly reservations = new Map<Bundle, Allocation & { sinceMs: number }>();

  constructor(
    private readonly by: UsageKey,
    private readonly period: { fromMs: number; toMs: number },
  ) {}

  see(event: LedgerEvent): void {
    const { type, data } = event;
    const atMs = timeOf(event);
    // Looked up first, since the event may remove it.
    const group = 'group' in data ? this.cluster.groups.get(data.group ?? '') : undefined;
    evolve(this.cluster, event);
    if (type === 'attempt.ended' && data.startedAtMs !== undefined) {
      // Ledgers of 0.1.0 hold times by the worker's clock, as it gave them.
      const ranMs = Math.min((data.endedAtMs ?? atMs) - data.startedAtMs, atMs - data.placedAtMs);
      const startMs = Math.max(data.placedAtMs, Math.min(data.startedAtMs, atMs - ranMs));
      this.add('attempt', data, startMs, startMs + ranMs);
    } else if (type === 'bundle.placed') {
      const bundle = group?.bundles[data.bundle];
      if (bundle)
        this.reservations.set(bundle, {
          ...data,
          owner: bundle.group.owner,
          resources: bundle.demand,
          sinceMs: atMs,
        });
    } else if (type === 'group.rescheduling' || type === 'group.yielded' || type === 'group.removed') {
      for (const bundle of group?.bundles ?? []) if (!bundle.node) this.endReservation(bundle, atMs);
    }
  }

  /** By name. What is still held counts until `nowMs`. */
  finish(nowMs: number): [string, Usage][] {
    for (const { placed, job, placedAtMs, startedAtMs, released } of this.cluster.attempts.values())
      if (startedAtMs !== undefined)
        this.add(
          'attempt',
          { ...placed, owner: job.owner },
          Math.max(placedAtMs, startedAtMs),
          released?.atMs ?? nowMs,
        );
    for (const bundle of this.reservations.keys()) this.endReservation(bundle, nowMs);
    return [...this.totals].sort(([a], [b]) => (a < b ? -1 : 1));
  }

  private endReservation(bundle: Bundle, endMs: number): void {
    const reservation = this.reservations.get(bundle);
    if (reservation) this.add('bundle', reservation, reservation.sinceMs, endMs);
    this.reservations.delete(bundle);
  }

  private add(kind: 'attempt' | 'bundle', held: Allocation, startMs: number, endMs: number): void {
    const { fromMs, toMs } = this.period;
    // One that began and ended at `fromMs` is inside the period.
    if (startMs >= toMs || (endMs <= fromMs && startMs < fromMs)) return;
    const hours = Math.max(0, Math.min(endMs, toMs) - Math.max(startMs, fromMs)) / HOUR_MS;
    const usage = this.totals.get(held[this.by]) ?? new Usage();
    this.totals.set(held[this.by], usage);
    if (kind === 'bundle') {
      usage.reservedCpuHours += (hours * held.resources.cpuMillis) / 1000;
      usage.reservedGpuHours += hours * gpusOf(held);
    } else {
      usage.attempts++;
      usage.cpuHours += (hours * held.resources.cpuMillis) / 1000;
      usage.memoryGibHours += (hours * held.resources.memoryBytes) / GIB;
      usage.gpuHours += hours * gpusOf(held);
    }
  }
}
