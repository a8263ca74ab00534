// What the list of a job's attempts says of each.
import {
  fateOf,
  formatDuration,
  tellPreemption,
  type EndedAttemptSummary,
  type LiveAttemptSummary,
  type PlacedAttempt,
  type Result,
} from '#contracts';
import { formatClock } from '../parts/format.js';

/** A node's holders have all of this too. */
export type LiveAttempt = Omit<LiveAttemptSummary, 'serial'>;

interface Status {
  state: string;
  label?: string;
  /** Why it is or was paused, or whatever else its state leaves open. */
  note?: string;
}

export interface AttemptRow extends PlacedAttempt, Status {
  placedAtMs: number;
  /** Like `placedAtMs`, by gcs's clock. Absent while it is live. */
  recordedAtMs?: number;
  peakMemoryBytes?: number;
}

export function tellPause(pausedMs: number): string {
  return `was paused for ${formatDuration(pausedMs)}, since its node could not reach the cluster and its lease had lapsed`;
}

function statusOfEnded(attempt: EndedAttemptSummary): Status {
  const { reason, exitCode, signal, pausedMs, evidence, node } = attempt;
  const notes = [
    pausedMs && `It ${tellPause(pausedMs)}.`,
    evidence === 'lease-lapsed' &&
      `It was given up, since ${node} went unheard for longer than its lease. If that machine still ran, it had paused the task by then.`,
    attempt.preempted && `It was preempted${tellPreemption(attempt)}.`,
    fateOf(attempt).detail,
  ];
  const note = notes.filter(Boolean).join(' ') || undefined;
  if (reason === 'OOM') return { state: reason, label: 'Out of memory', note };
  if (reason !== 'EXITED') return { state: reason, note };
  return { state: exitCode === 0 ? 'SUCCEEDED' : 'FAILED', label: signal ?? `Exit ${exitCode}`, note };
}

/** Nobody hears the node, so whether the task is paused yet is not known: only by when it will be. */
function statusOfLost({ node, stopping, released }: LiveAttempt, lapsesAtMs: number, nowMs: number): Status {
  if (released)
    return {
      state: 'LOST',
      note: `It is over, but ${node} went unheard before its output and results were stored.`,
    };
  const sequel = `It ${stopping ? 'is stopped' : 'goes on'} if the worker returns in time.`;
  return nowMs < lapsesAtMs
    ? {
        state: 'LOST',
        label: 'Lost, may still run',
        note: `${node} is unheard, so the task is paused when its lease lapses, by ${formatClock(lapsesAtMs)}. ${sequel}`,
      }
    : {
        state: 'PAUSED',
        note: `It is paused, since ${node} has been unheard for longer than its lease. ${sequel}`,
      };
}

export function statusOfLive(attempt: LiveAttempt, nowMs: number): Status {
  const { lapsesAtMs, preempted, stopping, startedAtMs, pullingSinceMs } = attempt;
  if (lapsesAtMs) return statusOfLost(attempt, lapsesAtMs, nowMs);
  if (preempted)
    return { state: 'PREEMPTED', label: 'Being preempted', note: `It must stop${tellPreemption(attempt)}.` };
  if (stopping) return { state: 'STOPPING' };
  if (startedAtMs) return { state: 'RUNNING' };
  return { state: 'STARTING', label: pullingSinceMs ? 'Pulling image' : undefined };
}

export function attemptRowsOf({ live, ended }: Result<'job.attempts'>, nowMs: number): AttemptRow[] {
  return [
    ...ended.map((attempt) => ({ ...attempt, ...statusOfEnded(attempt) })),
    ...live.map((attempt) => ({ ...attempt, ...statusOfLive(attempt, nowMs) })),
  ].sort((a, b) => a.task - b.task || a.placedAtMs - b.placedAtMs);
}
