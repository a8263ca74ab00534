import type { AttemptReport, LogChunk, Measurements, NodeOffer } from '#contracts';
import type { Host } from '#runtime';

export interface WorkerSettings {
  node: string;
  token: string;
  /** Gateways, tried in turn. */
  urls: string[];
  offer: NodeOffer;
  /** See `hello.lock`. */
  lock?: string;
  /** Default: KEEPALIVE_MS. */
  keepaliveMs?: number;
}

export interface GatewaySocket {
  /** Never throws. */
  send(frame: string): void;
  /** Frames already sent still go out, if they can. */
  close(): void;
}

/** Never called before `dial` has returned. */
export interface GatewaySocketListener {
  opened(): void;
  frame(text: string): void;
  /** Also when it never opened. */
  closed(cause?: string): void;
}

export type EndedReport = Extract<AttemptReport, { kind: 'ended' }>;

/** An attempt that may have been started. */
export interface JournalEntry {
  attempt: string;
  memoryBytes: number;
  graceMs: number;
  timeoutMs?: number;
  leaseMs?: number;
  startedAtMs: number;
  ended?: EndedReport;
}

/** What survives the worker's process. No call throws. */
export interface Journal {
  readonly id: string;
  /** It may lack attempts that were started: the machine went down under it, or it was damaged or replaced. */
  readonly incomplete: boolean;
  /** The worker's earlier life had another lock, and may still be registered. */
  readonly fromAnotherBoot: boolean;
  /** Whatever was missing has been accounted for. */
  markComplete(): void;
  /** Higher than any before under the same lock, across restarts. */
  nextGeneration(): number;
  entries(): JournalEntry[];
  /** False if it could not be stored. */
  put(entry: JournalEntry): boolean;
  remove(attempt: string): void;
}

export interface Launch {
  attempt: string;
  project: string;
  command: string[];
  /** The job's own variables, which secrets override. */
  env?: Record<string, string>;
  secrets?: string[];
  /** Berth's variables, which nothing overrides. */
  fixedEnv: Record<string, string>;
  cwd?: string;
  /** The digest of an archive that is in `Archives`. */
  workdir?: string;
  /** 0 means no limit. */
  memoryBytes: number;
}

/** What the machine enforces by itself, with or without a worker. */
export interface Terms extends Pick<JournalEntry, 'graceMs' | 'timeoutMs' | 'leaseMs'> {
  /** From then on it is paused, and that time does not count against its timeout. Given with `leaseMs`. */
  leaseEndsAtMs?: number;
}

/** When every process gets SIGTERM, and when SIGKILL. Neither wakes a paused task. */
export interface Stop {
  termAtMs: number;
  killAtMs: number;
}

export interface ProcessEnd extends Omit<Measurements, 'endedAtMs'> {
  reason: EndedReport['reason'];
  /** On a monotonic clock, with its pauses. Unknown if the machine went down under it. */
  ranMs?: number;
}

/** Never called before `start` or `adopt` has returned. */
export interface ProcessListener {
  /** Late, or not at all for a task that is soon over. Without a time, it is that of the journal's entry. */
  started(startedAtMs?: number): void;
  /** There is more for `readOutput`. */
  output(): void;
  /** Once, when the whole tree is gone and all its output can be read. */
  ended(end: ProcessEnd): void;
}

export interface TaskProcess {
  /** A paused task goes on, unless it is being killed. An earlier end than it has is ignored. */
  renew(leaseEndsAtMs: number): void;
  /** Each of the two times can only be brought forward. */
  stop(stop: Stop): void;
}

export type OutputChunk = Pick<LogChunk, 'stream' | 'data'>;

/** No call throws. */
export interface Machine {
  /** The clock of leases and stops. It counts through suspend, and every worker of one boot shares it. */
  uptimeMs(): number;
  freeBytes(): number | undefined;
  freePort(): Promise<number | undefined>;
  start(launch: Launch, terms: Terms, listener: ProcessListener): TaskProcess;
  /** Takes over what an earlier worker started. What cannot be followed is killed, and ends as `LOST`. */
  adopt(entry: JournalEntry, listener: ProcessListener): TaskProcess;
  /** The next chunk, if there is one yet. A new worker reads the same chunks again from the first. */
  readOutput(attempt: string): OutputChunk | undefined;
  /** Deletes all that an ended attempt left behind. */
  discard(attempt: string): void;
}

/** Shipped folders, by digest. */
export interface Archives {
  /** Throws if the part cannot be stored, or is the last and the whole does not match the digest. */
  write(digest: string, part: { offset: number; data: Uint8Array; last: boolean }): void;
  remove(digest: string): void;
}

export interface HealthCheck {
  intervalMs: number;
  /** Resolves with the problem, if there is one. Never rejects. */
  run(): Promise<string | undefined>;
}

export interface WorkerPorts {
  host: Host;
  settings: WorkerSettings;
  dial(url: string, listener: GatewaySocketListener): GatewaySocket;
  journal: Journal;
  machine: Machine;
  archives: Archives;
  health?: HealthCheck;
}
