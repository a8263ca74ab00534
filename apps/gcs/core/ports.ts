import type { AdviceName, Input, LedgerEntry, LedgerEvent, Result, StoredLogChunk } from '#contracts';
import type { EventStore, Head, Host } from '#runtime';

/** Task output. The core has one `append` in flight at a time, so cursors become visible in order. */
export interface LogStore {
  /** Stores the chunks in order. One with the `attempt` and `index` of a stored chunk is skipped. */
  append(chunks: (StoredLogChunk & { job: string })[]): Promise<void>;
  /** Up to about `maxBytes` of a job's chunks after a cursor. `next` is the last one's cursor, or else `after`. */
  read(filter: {
    job: string;
    task?: number;
    after: number;
    maxBytes: number;
  }): Promise<{ chunks: StoredLogChunk[]; next: number }>;
}

/** Shipped folders, by the SHA-256 of their bytes. */
export interface WorkdirStore {
  /** Asking counts as a use, which keeps the folder from being pruned. */
  has(digest: string): Promise<boolean>;
  /** At most 256 KiB from `offset`, in base64. Without `totalBytes` there is no such folder. */
  read(digest: string, offset: number): Promise<Result<'workdir.read'>>;
}

/** Each `prune…` deletes one bounded batch, and says whether it found anything. */
export interface RetentionStore {
  /** No job that ended at or before this position has output left. */
  position(): Promise<number>;
  advance(position: number): Promise<void>;
  pruneOutput(jobs: string[]): Promise<boolean>;
  /** True from the moment that any of the job's output is deleted. */
  isPruned(job: string): Promise<boolean>;
  /** Counts as a use of each. */
  keepWorkdirs(digests: string[]): Promise<void>;
  pruneWorkdirs(unusedForMs: number): Promise<boolean>;
}

/** Asks the scheduler or the autoscaler. Resolves to nothing when none answers soon. */
export type Adviser = <N extends AdviceName>(name: N, input: Input<N>) => Promise<Result<N> | undefined>;

/** Told of a term that has loaded its state and serves. */
export interface TermObserver {
  /** Events that were just committed, in order. `entries[i]` is the stored form of `events[i]`. */
  committed(entries: LedgerEntry[], events: LedgerEvent[]): void;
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
  /** For each token. Default: 10,000. */
  requestsPerSecond?: number;
  /** How long an ended job's output and shipped folder are kept. Default: for ever. */
  retentionMs?: number;
}

export interface GcsPorts {
  host: Host;
  settings: GcsSettings;
  store: EventStore;
  logs: LogStore;
  workdirs: WorkdirStore;
  retention?: RetentionStore;
  advise: Adviser;
  /** Start relaying and answering on the bus; stop both when `ended` fires. */
  termBegan(head: Head, ended: AbortSignal): TermObserver;
}
