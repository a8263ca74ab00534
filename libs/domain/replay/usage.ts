import type { DeviceGrant, LedgerEvent, Resources } from '#contracts';
import { emptyCluster, evolve, timeOf, type Bundle } from '../cluster/index.js';

const HOUR_MS = 3_600_000;
const GIB = 2 ** 30;

export type UsageKey = 'project' | 'owner' | 'node';

export interface Usage {
  attempts: number;
  /** What attempts held while their processes ran. */
  cpuHours: number;
  memoryGibHours: number;
  gpuHours: number;
  /** What groups' bundles held, whether or not anything ran in them. */
  reservedCpuHours: number;
  reservedGpuHours: number;
}

type Holding = Record<UsageKey, string> & { resources: Resources; devices?: DeviceGrant[] };

function gpusOf({ devices = [] }: Holding): number {
  return devices.reduce(
    (sum, { gpuIndex, adminAccess, shareMillis = 1000 }) =>
      sum + (gpuIndex === undefined || adminAccess ? 0 : shareMillis / 1000),
    0,
  );
}

/** Totals what was held inside a period. */
export class UsageMeter {
  private readonly cluster = emptyCluster();
  private readonly totals = new Map<string, Usage>();
  private readonly reservations = new Map<Bundle, { holding: Holding; sinceMs: number }>();

  constructor(
    private readonly by: UsageKey,
    private readonly period: { fromMs: number; toMs: number },
  ) {}

  see(event: LedgerEvent): void {
    const { type, data } = event;
    const atMs = timeOf(event);
    const releases = type === 'group.rescheduling' || type === 'group.yielded' || type === 'group.removed';
    const group = releases || type === 'bundle.placed' ? this.cluster.groups.get(data.group) : undefined;
    evolve(this.cluster, event);
    if (type === 'attempt.ended' && data.startedAtMs !== undefined)
      this.addRun(data, data.startedAtMs, data.endedAtMs ?? atMs);
    if (releases)
      for (const bundle of group?.bundles ?? []) if (!bundle.node) this.endReservation(bundle, atMs);
    const bundle = type === 'bundle.placed' && group?.bundles[data.bundle];
    if (!bundle) return;
    const holding = {
      project: data.project,
      owner: bundle.group.owner,
      node: data.node,
      resources: bundle.demand,
      devices: data.devices,
    };
    this.reservations.set(bundle, { holding, sinceMs: atMs });
  }

  /** By name. What is still held counts until `nowMs`. */
  finish(nowMs: number): [string, Usage][] {
    for (const { placed, job, startedAtMs } of this.cluster.attempts.values()) {
      if (startedAtMs !== undefined) this.addRun({ ...placed, owner: job.owner }, startedAtMs, nowMs);
    }
    for (const bundle of this.reservations.keys()) this.endReservation(bundle, nowMs);
    return [...this.totals].sort(([a], [b]) => (a < b ? -1 : 1));
  }

  private addRun(holding: Holding, startMs: number, endMs: number): void {
    this.add(holding, startMs, endMs, (usage, hours) => {
      usage.attempts++;
      usage.cpuHours += (hours * holding.resources.cpuMillis) / 1000;
      usage.memoryGibHours += (hours * holding.resources.memoryBytes) / GIB;
      usage.gpuHours += hours * gpusOf(holding);
    });
  }

  private endReservation(bundle: Bundle, endMs: number): void {
    const reservation = this.reservations.get(bundle);
    if (!reservation) return;
    this.reservations.delete(bundle);
    const { holding, sinceMs } = reservation;
    this.add(holding, sinceMs, endMs, (usage, hours) => {
      usage.reservedCpuHours += (hours * holding.resources.cpuMillis) / 1000;
      usage.reservedGpuHours += hours * gpusOf(holding);
    });
  }

  private add(
    holding: Holding,
    startMs: number,
    endMs: number,
    count: (usage: Usage, hours: number) => void,
  ): void {
    const { fromMs, toMs } = this.period;
    if (startMs >= toMs || (endMs <= fromMs && startMs < fromMs)) return;
    const name = holding[this.by];
    const usage = this.totals.get(name) ?? {
      attempts: 0,
      cpuHours: 0,
      memoryGibHours: 0,
      gpuHours: 0,
      reservedCpuHours: 0,
      reservedGpuHours: 0,
    };
    this.totals.set(name, usage);
    count(usage, Math.max(0, Math.min(endMs, toMs) - Math.max(startMs, fromMs)) / HOUR_MS);
  }
}
