import type { Demand, Failure, JobSpec, TaskCounts } from '#contracts';
import type { Attempt } from './attempt.js';
import { weightOf } from './backlog.js';

/** What a task has been through. Kept only from its first requeue to its final outcome. */
export interface History {
  /** Attempts that may have started. */
  attempts: number;
  spent: { retry: number; loss: number; escalation: number };
  /** The reservation after escalation. */
  memoryBytes?: number;
}

/** How a gang's member ended, kept until the last one has. */
export interface MemberEnding extends Failure {
  cleared: boolean;
}

/** What a snapshot stores of a job, beside its histories. */
export interface JobFacts {
  readonly id: string;
  readonly project: string;
  readonly owner: string;
  readonly spec: JobSpec;
  /** Of its `job.submitted`: its age. */
  readonly position: number;
  readonly submittedAtMs: number;
  /** Tasks from this index on were never placed. */
  nextTask: number;
  succeeded: number;
  failed: number;
  cancelled: number;
  failure?: Failure;
  /** The position of its `job.cancelling`. */
  cancelPosition?: number;
  endings?: MemberEnding[];
}

export interface Job extends JobFacts {
  readonly weightBytes: number;
  readonly attempts: Set<Attempt>;
  /** Tasks that wait again. Always empty for a gang, which waits whenever it has no attempt. */
  readonly requeued: Set<number>;
  /** By task. A gang has one, under 0. */
  readonly histories: Map<number, History>;
}

export function newJob(facts: JobFacts): Job {
  const {
    id,
    project,
    owner,
    spec,
    position,
    submittedAtMs,
    nextTask,
    succeeded,
    failed,
    cancelled,
    failure,
    cancelPosition,
    endings,
  } = facts;
  // Spelled out, so that every job has one compact layout in memory.
  return {
    id,
    project,
    owner,
    spec,
    position,
    submittedAtMs,
    nextTask,
    succeeded,
    failed,
    cancelled,
    failure,
    cancelPosition,
    endings,
    weightBytes: weightOf(spec),
    attempts: new Set(),
    requeued: new Set(),
    histories: new Map(),
  };
}

const NO_HISTORY: Readonly<History> = { attempts: 0, spent: { retry: 0, loss: 0, escalation: 0 } };

export function historyOf(job: Job, task: number): Readonly<History> {
  return job.histories.get(job.spec.gang ? 0 : task) ?? NO_HISTORY;
}

/** What the task's next attempt needs. Without escalation, the very object in the spec. */
export function demandOfTask(job: Job, task: number): Demand {
  const { memoryBytes } = historyOf(job, task);
  return memoryBytes === undefined ? job.spec.demand : { ...job.spec.demand, memoryBytes };
}

export function runningTasks(job: Job): number {
  return job.attempts.size + (job.endings?.length ?? 0);
}

export function waitingTasks(job: Job): number {
  return job.spec.tasks - runningTasks(job) - job.succeeded - job.failed - job.cancelled;
}

export function taskCountsOf(job: Job): TaskCounts {
  const { succeeded, failed, cancelled } = job;
  return {
    total: job.spec.tasks,
    waiting: waitingTasks(job),
    running: runningTasks(job),
    succeeded,
    failed,
    cancelled,
  };
}
