import type { PastTask } from './history.js';

/** GPUs are in thousandths, like cores. */
export interface Amounts {
  cpuMillis: number;
  memoryBytes: number;
  gpuMillis: number;
}

/** An attempt before the last. Its work was lost. */
export interface EarlierAttempt {
  startMs: number;
  endMs: number;
  reason: 'preempted' | 'node-left' | 'failed';
}

/** What became of one task, one gang or one group. Its wait is `startMs - eligibleMs`. */
export interface TaskOutcome {
  kind: 'task' | 'gang' | 'group';
  /** The id in the log, and the index if the job is an array. */
  job: string;
  index?: number;
  project: string;
  owner: string;
  submitMs: number;
  /** When its dependencies were met and its hold released. Absent when that never happened. */
  eligibleMs?: number;
  /** When it first started. Absent when it never did. */
  startMs?: number;
  /** When its last attempt started and ended. Absent when no attempt was its last. */
  lastStartMs?: number;
  endMs?: number;
  earlier?: EarlierAttempt[];
  /** By all members together, in each attempt. */
  held: Amounts;
  /** It ran inside a group's bundles, so the group has counted what it held. */
  inGroup?: true;
  /** It ran or waited already when the period opened. If it ran, it uses capacity but has no wait to count. */
  carriedIn?: 'running' | 'waiting';
  doubt?: PastTask['doubt'];
  /** Present when it never started, or never started again: why, in words that many tasks share. */
  unfinished?: string;
}

/** What the cluster has from this instant until the next step. */
export interface CapacityStep extends Amounts {
  atMs: number;
  nodes: number;
  /** Of the nodes that have a price. */
  pricePerHour: number;
}

export interface Outcome {
  /** From the start of the period, or else the first submission, to the last end. */
  fromMs: number;
  toMs: number;
  /** In order of submission. Every task of the history is here, started or not. */
  tasks: TaskOutcome[];
  /** The first is at `fromMs`. They go on past `toMs`, since a faster run is compared over the same period. */
  capacity: CapacityStep[];
}

export interface Progress {
  /** Jobs that have arrived, of all. */
  jobs: number;
  totalJobs: number;
  nowMs: number;
}

/** It yields now and then, so that its caller can show progress and hear signals. A bad scenario throws a `BerthError`. */
export type Replay = Generator<Progress, Outcome, void>;
