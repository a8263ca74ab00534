// Who held what, and from when to when, by the ledger's events.
//
// The tracker keeps its own books, and reads only events that belong to the project which they are about. A project's
// figures are then the same whoever reads them, and whatever else they see.
import type { Resources } from '../demand.js';
import type { DeviceGrant } from '../devices/index.js';
import type { EventData, LedgerEvent } from '../events.js';

/** What an attempt or a bundle holds, and for whom. The tasks of an array have the same terms. */
export interface HoldingTerms {
  kind: 'attempt' | 'bundle';
  project: string;
  owner: string;
  job: string | null;
  name: string | null;
  group: string | null;
  /** The models. */
  gpu: string | null;
  cpuMillis: number;
  memoryBytes: number;
  gpuMillis: number;
}

export interface Holding {
  terms: HoldingTerms;
  node: string;
  startMs: number;
  /** Before the start, if the clock was set back. */
  endMs: number;
  /** The CPU time that it used, if that was measured. */
  cpuMs: number | null;
}

interface LiveJob {
  owner: string;
  name?: string;
}

interface LiveAttempt {
  placed: EventData<'attempt.placed'>;
  placedAtMs: number;
  startedAtMs?: number;
  releasedAtMs?: number;
}

type LiveBundle = Pick<Holding, 'terms' | 'node' | 'startMs'>;
type CreatedGroup = Pick<EventData<'group.created'>, 'owner' | 'bundles'>;

/** One entry of a tracker's books, as JSON can hold it. */
export type TrackerRow =
  | ['job', string, LiveJob]
  | ['attempt', string, LiveAttempt]
  | ['group', string, CreatedGroup, [number, LiveBundle][]];

function termsOf(
  kind: HoldingTerms['kind'],
  held: { project: string; job?: string; group?: string; resources: Resources; devices?: DeviceGrant[] },
  owner: string,
  name?: string,
): HoldingTerms {
  const gpus = held.devices?.filter(({ gpuIndex, adminAccess }) => gpuIndex !== undefined && !adminAccess);
  const models = gpus && [...new Set(gpus.map(({ gpuModel = 'unknown' }) => gpuModel))];
  return {
    kind,
    project: held.project,
    owner,
    job: held.job ?? null,
    name: name ?? null,
    group: held.group ?? null,
    gpu: models?.sort().join(' + ') || null,
    cpuMillis: held.resources.cpuMillis,
    memoryBytes: held.resources.memoryBytes,
    gpuMillis: gpus?.reduce((sum, { shareMillis = 1000 }) => sum + shareMillis, 0) ?? 0,
  };
}

/** Its memory follows what is live, and not the length of history. */
export class HoldingTracker {
  private readonly jobs = new Map<string, LiveJob>();
  private readonly attempts = new Map<string, LiveAttempt>();
  private readonly groups = new Map<string, { created: CreatedGroup; placed: Map<number, LiveBundle> }>();

  constructor(private readonly ended: (holding: Holding) => void) {}

  /** How many rows it has. */
  get size(): number {
    return this.jobs.size + this.attempts.size + this.groups.size;
  }

  /** `atMs` is the event's time. */
  see({ type, data }: LedgerEvent, atMs: number): void {
    switch (type) {
      case 'job.submitted':
        return void this.jobs.set(data.job, { owner: data.owner, name: data.spec.name });
      case 'job.ended':
        return void this.jobs.delete(data.job);
      case 'attempt.placed':
        return void this.attempts.set(data.attempt, { placed: data, placedAtMs: atMs });
      case 'attempt.started':
        return this.note(data.attempt, { startedAtMs: data.startedAtMs });
      case 'attempt.released':
        return this.note(data.attempt, { releasedAtMs: atMs });
      case 'attempt.ended':
        return this.endAttempt(data, atMs);
      case 'group.created': {
        const created = { owner: data.owner, bundles: data.bundles };
        return void this.groups.set(data.group, { created, placed: new Map() });
      }
      case 'bundle.placed':
        return this.placeBundle(data, atMs);
      case 'group.rescheduling':
        return this.releaseBundles(data.group, atMs, data.bundles);
      case 'group.yielded':
      case 'group.preempted':
      case 'group.removed':
        this.releaseBundles(data.group, atMs);
        if (type === 'group.removed') this.groups.delete(data.group);
    }
  }

  /** What is still held, as if it ended at `nowMs`. */
  *live(nowMs: number): Generator<Holding> {
    for (const { placed, placedAtMs, startedAtMs, releasedAtMs = nowMs } of this.attempts.values()) {
      const job = this.jobs.get(placed.job);
      if (!job || startedAtMs === undefined) continue;
      const terms = termsOf('attempt', placed, job.owner, job.name);
      const startMs = Math.max(placedAtMs, startedAtMs);
      yield { terms, node: placed.node, startMs, endMs: releasedAtMs, cpuMs: null };
    }
    for (const { placed } of this.groups.values())
      for (const bundle of placed.values()) yield { ...bundle, endMs: nowMs, cpuMs: null };
  }

  *rows(): Generator<TrackerRow> {
    for (const [id, job] of this.jobs) yield ['job', id, job];
    for (const [id, attempt] of this.attempts) yield ['attempt', id, attempt];
    for (const [name, { created, placed }] of this.groups) yield ['group', name, created, [...placed]];
  }

  restore(row: TrackerRow): void {
    if (row[0] === 'job') this.jobs.set(row[1], row[2]);
    else if (row[0] === 'attempt') this.attempts.set(row[1], row[2]);
    else this.groups.set(row[1], { created: row[2], placed: new Map(row[3]) });
  }

  private note(attempt: string, times: Partial<LiveAttempt>): void {
    Object.assign(this.attempts.get(attempt) ?? {}, times);
  }

  private endAttempt(ended: EventData<'attempt.ended'>, atMs: number): void {
    const { startedAtMs, endedAtMs = atMs, placedAtMs, node, cpuMs = null } = ended;
    this.attempts.delete(ended.attempt);
    if (startedAtMs === undefined) return;
    // Ledgers of 0.1.0 hold times by the worker's clock, as it gave them.
    const ranMs = Math.min(endedAtMs - startedAtMs, atMs - placedAtMs);
    const startMs = Math.max(placedAtMs, Math.min(startedAtMs, atMs - ranMs));
    const terms = termsOf('attempt', ended, ended.owner, this.jobs.get(ended.job)?.name);
    this.ended({ terms, node, startMs, endMs: startMs + ranMs, cpuMs });
  }

  private placeBundle(placed: EventData<'bundle.placed'>, startMs: number): void {
    const group = this.groups.get(placed.group);
    const resources = group?.created.bundles[placed.bundle];
    if (!resources) return;
    const terms = termsOf('bundle', { ...placed, resources }, group.created.owner);
    group.placed.set(placed.bundle, { terms, node: placed.node, startMs });
  }

  /** By default, all that are placed. */
  private releaseBundles(group: string, endMs: number, indexes?: number[]): void {
    const { placed } = this.groups.get(group) ?? {};
    for (const index of indexes ?? [...(placed?.keys() ?? [])]) {
      const bundle = placed?.get(index);
      if (bundle) this.ended({ ...bundle, endMs, cpuMs: null });
      placed?.delete(index);
    }
  }
}
