import type {
  AdviceName,
  Cursor,
  Input,
  LedgerEntry,
  LedgerEvent,
  StorageUsage,
  StoredParameters,
  Result,
} from '#contracts';
import type { OutputGap } from '#domain/cluster';
import type { EventStore, Head, Host } from '#runtime';

/** What is known of the stored bytes, which themselves never come here. */
export interface StoredIndex {
  /** By one of `fileKeys`. Asking counts as a use, which keeps the file from being pruned. */
  hasFile(key: string): Promise<boolean>;
  /** What the table with this digest holds. This too counts as a use. */
  parameters(digest: string): Promise<Omit<StoredParameters, 'digest'> | undefined>;
  /** By job, whether its standard input held data. Absent if neither data nor an end came. */
  hadInput(jobs: string[]): Promise<Map<string, boolean>>;
  /** The first few. */
  gaps(job: string): Promise<OutputGap[]>;
  usage(): Promise<StorageUsage>;
}

/** Each `prune…` deletes one bounded batch, and says whether it found anything. */
export interface RetentionStore {
  /** No job that ended at or before this position has output or results left. */
  position(): Promise<number>;
  advance(position: number): Promise<void>;
  pruneJobs(jobs: string[]): Promise<boolean>;
  /** Counts as a use of each. */
  keepFiles(keys: string[]): Promise<void>;
  /** Shipped folders, environments and parameters. */
  pruneFiles(unusedForMs: number): Promise<boolean>;
}

/** A part of the history index: what one section of the ledger, by its last position, has under a key. */
export interface PartName {
  key: string;
  position: number;
}

export interface StoredSection {
  position: number;
  /** The chunks of each part, by its key. */
  parts: Map<string, string[]>;
  /** Earlier sections lose their parts with this key. */
  supersedes?: string;
}

export interface KeptSnapshot {
  position: number;
  /** The room that it takes. */
  bytes: number;
}

/** The history index, and the snapshots that are kept. Both can be made again from the ledger. */
export interface HistoryStore {
  /** All of it, or nothing and false once another epoch has begun. */
  save(epoch: number, section: StoredSection): Promise<boolean>;
  /** The chunks of each, and none for one that is absent. */
  read(names: PartName[]): Promise<string[][]>;
  /** The chunks of the last part with this key. */
  latest(key: string): Promise<string[]>;
  /** Deletes one bounded batch of parts, unless another epoch has begun, and says whether it did. */
  deleteSome(epoch: number): Promise<boolean>;

  lastKept(format: string): Promise<KeptSnapshot | undefined>;
  /**
   * Keeps the snapshot that is stored there, or stores these chunks as one, and says whether it did. Those of other
   * formats are pruned.
   */
  keep(format: string, at: Cursor, chunks?: string[]): Promise<boolean>;
}

export type SampleKind = 'load' | 'shares';

export interface SampleLevel {
  kind: SampleKind;
  stepMs: number;
}

export interface SampleExtent {
  fromMs: number;
  untilMs: number;
}

/** The means of some figures over a span of time. */
export interface Sample extends SampleExtent {
  /** How much of the span they are known for. */
  coveredMs: number;
  series: Record<string, number[]>;
}

export interface SampleRange extends SampleExtent {
  limit: number;
  /** Default: all. */
  series?: string[];
}

/** What charts show. Samples that end after `nowMs` were taken by a clock that ran ahead, and are left alone. */
export interface SampleStore {
  /** Adds them, and deletes all but the newest of the level. Does nothing once another epoch has begun. */
  save(
    epoch: number,
    level: SampleLevel,
    samples: Sample[],
    keep: { newest: number; nowMs: number },
  ): Promise<void>;
  /** The first of those that overlap the range. */
  read(level: SampleLevel, range: SampleRange): Promise<Sample[]>;
  /** Of each of these levels, and nothing for an empty one. */
  extents(kind: SampleKind, stepsMs: number[], nowMs: number): Promise<(SampleExtent | undefined)[]>;
}

/** Asks the scheduler, the autoscaler or a gateway. Resolves to nothing when none answers soon. */
export type Adviser = <N extends AdviceName>(name: N, input: Input<N>) => Promise<Result<N> | undefined>;

/** Told of a term that has loaded its state and serves. */
export interface TermObserver {
  /** Events that were just committed, in order. `entries[i]` is the stored form of `events[i]`. */
  committed(entries: LedgerEntry[], events: LedgerEvent[], tookMs: number): void;
}

export interface GcsSettings {
  adminToken: string;
  serviceToken: string;
  /** Reservations to try after a kill for memory, ascending. Past its end, or without one, they double. */
  memoryLadderBytes?: number[];
  /** How long a partly lost group may keep bundles that an older one needs. Default: a minute. */
  yieldAfterMs?: number;
  /** Events between snapshots, at least. Default: 20,000. */
  snapshotEvery?: number;
  /** Events in a section of the history index. Default: 65,536. */
  sectionEvents?: number;
  /** How long workers have to admit a gang or an at-most-once task. Default: 10 s. */
  admitWithinMs?: number;
  /** Of unfinished jobs and groups in one project. Default: 256 MiB. */
  backlogBytes?: number;
  /** Default: 2 minutes. */
  leaseMs?: number;
  /** Default: an hour. */
  maxGraceMs?: number;
  /** Default: a second. */
  retryBackoffMs?: number;
  usageHalfLifeMs?: number;
  minRunMs?: number;
  /** For each token. Default: 10,000. */
  requestsPerSecond?: number;
  /** How long an ended job's output, results and shipped folder are kept. Default: for ever. */
  retentionMs?: number;
}

export interface GcsPorts {
  host: Host;
  settings: GcsSettings;
  store: EventStore;
  history: HistoryStore;
  samples: SampleStore;
  stored: StoredIndex;
  retention?: RetentionStore;
  /** The JSON of one part of a large `apply`, by one of `fileKeys`. */
  readPart?: (key: string) => Promise<string | undefined>;
  advise: Adviser;
  /** Start relaying and answering on the bus; stop both when `ended` fires. */
  termBegan(head: Head, ended: AbortSignal): TermObserver;
}
