import type { Allocation, DeviceProblem, StopCause } from '#domain/devices/allocator';
import type { GcsLink, Host, LedgerListener, LedgerProgress } from '#runtime';

export interface SchedulerSettings {
  /** How long work waits before capacity is held for it. Default: 30 s. */
  holdAfterMs?: number | undefined;
  /** Bounds the device search on one node; 0 means no bound. Default: 10 s. */
  filterTimeoutMs?: number | undefined;
}

export interface RunningSearch {
  /** Never rejects. After `stop` it settles soon, as `stopped` unless the answer came first. */
  result: Promise<Allocation>;
  stop(cause: StopCause): void;
}

/** How long the search for a job's devices took: on one node, or summed over the nodes of one try. */
export interface FilterDurations {
  node(durationMs: number, outcome: string): void;
  overall(durationMs: number): void;
}

export interface SchedulerPorts {
  host: Host;
  settings: SchedulerSettings;
  gcs: GcsLink;
  /** Starts feeding the listener from the ledger. */
  follow(listener: LedgerListener): LedgerProgress;
  /** Starts a search that does not block the caller. */
  search(problem: DeviceProblem): RunningSearch;
  durations?: FilterDurations;
}
