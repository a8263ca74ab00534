import type {
  AssignedSignal,
  AttemptReading,
  AttemptReport,
  ByteCall,
  ChunkHeader,
  ImageSpec,
  Measurements,
  NodeOffer,
  Results,
  Terminal,
  Tunnel,
  Warning,
  WorkerByteName,
} from '#contracts';
import type { Host } from '#runtime';

export interface WorkerSettings {
  node: string;
  token: string;
  /** Gateways, tried in turn. */
  urls: string[];
  offer: NodeOffer;
  /** See `hello.lock`. */
  lock?: string;
  /** What a task needs beside its job's token, in order to call the cluster. */
  callbackEnv?: Record<string, string>;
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
  warning?: Warning;
  leaseMs?: number;
  imageDigest?: string;
  startedAtMs: number;
  ended?: EndedReport;
}

export type EndedEntry = JournalEntry & { ended: EndedReport };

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

/** An NVIDIA card or MIG instance. Stand-in GPUs have no UUID. */
export interface AssignedGpu {
  uuid: string;
  shared?: boolean;
}

/** Neither field is known of a device that is only likely to be a GPU. */
export interface GpuName {
  /** In the node's offer. */
  index?: number;
  /** Absent if it was declared by its index. */
  uuid?: string;
  /** CUDA does not know it by its index. */
  byUuid?: boolean;
}

export interface OpenGpus {
  own: GpuName[];
  /** Those, and the ones that its gang or group has on this node. */
  all: GpuName[];
}

export interface Launch {
  attempt: string;
  project: string;
  /** Its job, if more of that job's tasks may follow it here. */
  array?: string;
  /** The Unix account that its owner's token is bound to. */
  account?: string;
  /** With an image, what follows its entry point, and empty for the image's own arguments. */
  command: string[];
  /** It has the job's digest, in every call but `resolveImage` and `fetch`. */
  image?: ImageSpec;
  /** Berth's guesses, such as thread counts, which any other source overrides. */
  defaultEnv?: Record<string, string>;
  /** The digest of the submitter's whole environment. */
  environment?: string;
  toolchain?: Record<string, string>;
  /** The job's own variables, which secrets override. */
  env?: Record<string, string>;
  secrets?: string[];
  /** Berth's variables, which nothing overrides. */
  fixedEnv: Record<string, string>;
  cwd?: string;
  /** The digest of a shipped folder. */
  workdir?: string;
  /** The digest of what earlier attempts left in it. */
  results?: string;
  /** Globs for what is kept of it. Absent, all that is new or changed; empty, nothing. */
  collect?: string[];
  /** Files that get the output too, from `cwd`. The two may be one. */
  outputFiles?: { stdout: string; stderr: string };
  stdin?: boolean;
  pty?: Terminal;
  /** It is to be given a free port. */
  port?: boolean;
  gpus?: AssignedGpu[];
  /** The GPUs whose device files it needs. */
  openGpus?: OpenGpus;
  cpuMillis: number;
  /** With 0, it has what the others did not reserve. */
  memoryBytes: number;
}

/** What the machine enforces by itself, with or without a worker. */
export interface Terms extends Pick<JournalEntry, 'graceMs' | 'timeoutMs' | 'warning' | 'leaseMs'> {
  /** From then on it is paused, and that time does not count against its timeout. Given with `leaseMs`. */
  leaseEndsAtMs?: number;
}

/** When every process gets SIGTERM, and when SIGKILL. Neither wakes a paused task. */
export interface Stop {
  /** When a task that has a warning gets it, unless the cluster has warned it. */
  warnAtMs?: number;
  termAtMs: number;
  killAtMs: number;
}

export interface ProcessEnd extends Omit<Measurements, 'endedAtMs' | 'results'> {
  reason: EndedReport['reason'];
  /** On a monotonic clock, with its pauses. Unknown if the machine went down under it. */
  ranMs?: number;
  /** The timeout that was in force, if it was changed. */
  timeoutMs?: number;
  /** It failed after the warning of its timeout or stop, and before the SIGTERM. */
  leftOnWarning?: boolean;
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
  /** Each of the times can only be brought forward. */
  stop(stop: Stop): void;
  /** Replaces or lifts the timeout, unless that has run out. One that is over already ends the task now. */
  retime(timeoutMs: number | undefined): void;
  /** Drops one whose id the task has had, under whichever worker. A paused task gets it when it goes on. */
  signal(signal: AssignedSignal): void;
}

export type OutputChunk = Omit<ChunkHeader, 'attempt' | 'bytes'> & { data: Uint8Array };

/** No call throws but `fetch`, `resolveImage` and `pullImage`. */
export interface Machine {
  /** The clock of leases and stops. It counts through suspend, and every worker of one boot shares it. */
  uptimeMs(): number;
  /** With what tasks that reserved none would give up. */
  freeBytes(): number | undefined;
  /** The part of that which a reservation can be sure of now. It may kill such tasks, for a later try to find more. */
  makeRoom?(neededBytes: number): number | undefined;
  /** Whether its cgroup holds much in files such as those of /dev/shm, which even an idle worker cannot free. */
  hasFilesInMemory?(): boolean;
  freePort(): Promise<number | undefined>;
  /** Downloads what the attempt starts from, through any outage. Rejects with the cause if that cannot be had. */
  fetch(launch: Launch, signal: AbortSignal): Promise<void>;
  /** The digest that the reference of the launch's image stands for now. Asked once for a job's attempts that wait together. */
  resolveImage?(launch: Launch, signal: AbortSignal): Promise<string>;
  /**
   * Makes the image ready for `start`, by the digest that the launch now has, and keeps it until `discard`. It runs
   * beside `fetch`. Rejects with the cause: a `NoRoomForImage` if that is this node's disk, so that others are tried.
   */
  pullImage?(launch: Launch, signal: AbortSignal): Promise<void>;
  start(launch: Launch, terms: Terms, listener: ProcessListener): TaskProcess;
  /** Takes over what an earlier worker started. What cannot be followed is killed, and ends as `LOST`. */
  adopt(entry: JournalEntry, listener: ProcessListener): TaskProcess;
  /** The next chunk, if there is one yet. A new worker reads again those that were not let go of, and maybe others. */
  readOutput(attempt: string): OutputChunk | undefined;
  /** The cluster has this chunk and all before it. A task that has too many others waits. */
  releaseOutput(attempt: string, index: number): void;
  /**
   * Stores what an ended attempt left in its shipped folder, through any outage. Nothing if it has no such folder.
   * Asked again, it gives the same answer. It calls `progressed` every second, unless it waits on an outage.
   */
  collect(
    attempt: string,
    signal: AbortSignal,
    progressed: () => void,
  ): Promise<Results | undefined> | undefined;
  openTunnel(tunnel: Tunnel): void;
  /** What those of the attempts that have processes use now. It takes a moment, and never rejects. */
  measure(attempts: string[]): Promise<AttemptReading[]>;
  /** Deletes all that was fetched for an attempt, and all that it left behind but results that were not `reported`. */
  discard(attempt: string, reported: boolean): void;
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
  bytes: ByteCall<WorkerByteName>;
  health?: HealthCheck;
}
