import { pastTaskOf, type History, type PastTask } from '../history.js';
import type { TaskOutcome } from '../outcome.js';

/** A shorter run counts as this long, so that instant jobs do not rule the mean slowdown. */
const SHORTEST_RUN_MS = 10_000;

export interface Wait {
  waitMs: number;
  /** Absent when it never ended. */
  slowdown?: number;
}

/** Each is null when there is no wait to take it from. */
export interface WaitFigures {
  /** How many waits they are taken from. */
  waits: number;
  meanWaitMs: number | null;
  p95WaitMs: number | null;
  longestWaitMs: number | null;
  meanSlowdown: number | null;
}

function boundedSlowdown(elapsedMs: number, runMs: number): number {
  return Math.max(1, elapsedMs / Math.max(runMs, SHORTEST_RUN_MS));
}

/** The wait is for the first start. The slowdown also counts the time lost to preemptions, and the waits after them. */
export function replayedWait(task: TaskOutcome): Wait | undefined {
  const { eligibleMs, startMs, lastStartMs, endMs, earlier = [] } = task;
  if (eligibleMs === undefined || startMs === undefined || task.carriedIn === 'running') return undefined;
  const waitMs = startMs - eligibleMs;
  if (lastStartMs === undefined || endMs === undefined) return { waitMs };
  let runMs = endMs - lastStartMs;
  for (const attempt of earlier) if (attempt.reason === 'failed') runMs += attempt.endMs - attempt.startMs;
  return { waitMs, slowdown: boundedSlowdown(endMs - eligibleMs, runMs) };
}

/** Finds how long a task really waited, if its log says so. */
export function recordedWaits({ jobs, groups = [] }: History): (task: TaskOutcome) => Wait | undefined {
  const jobsById = new Map(jobs.map((job) => [job.id, job]));
  const groupsById = new Map(groups.map((group) => [group.id, group]));
  const pastOf = ({ kind, job: id, index = 0 }: TaskOutcome): Partial<PastTask> | undefined => {
    if (kind === 'group') return { startMs: groupsById.get(id)?.startMs, runMs: groupsById.get(id)?.heldMs };
    const job = jobsById.get(id);
    return job && pastTaskOf(job, index);
  };
  return (task) => {
    const { startMs, eligibleMs = task.submitMs, runMs } = pastOf(task) ?? {};
    if (startMs === undefined) return undefined;
    const waitMs = Math.max(0, startMs - eligibleMs);
    return { waitMs, slowdown: runMs === undefined ? undefined : boundedSlowdown(waitMs + runMs, runMs) };
  };
}

export class WaitTally {
  private readonly waitsMs: number[] = [];
  private totalMs = 0;
  private slowdowns = 0;
  private totalSlowdown = 0;

  add({ waitMs, slowdown }: Wait): void {
    this.waitsMs.push(waitMs);
    this.totalMs += waitMs;
    if (slowdown === undefined) return;
    this.slowdowns += 1;
    this.totalSlowdown += slowdown;
  }

  figures(): WaitFigures {
    const waits = this.waitsMs.length;
    const sorted = Float64Array.from(this.waitsMs).sort();
    return {
      waits,
      meanWaitMs: waits > 0 ? this.totalMs / waits : null,
      p95WaitMs: sorted[Math.ceil((95 * waits) / 100) - 1] ?? null,
      longestWaitMs: sorted[waits - 1] ?? null,
      meanSlowdown: this.slowdowns > 0 ? this.totalSlowdown / this.slowdowns : null,
    };
  }
}
