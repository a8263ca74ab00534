import type { History, PastTask } from '../history.js';
import type { CapacityStep, Outcome, TaskOutcome } from '../outcome.js';

export const HOUR_MS = 3_600_000;

export interface Span {
  startMs: number;
  endMs: number;
}

export function overlapMs(a: Span, b: Span): number {
  return Math.max(0, Math.min(a.endMs, b.endMs) - Math.max(a.startMs, b.startMs));
}

/** Each time that it ran, in order. */
export function attemptsOf({ earlier = [], lastStartMs, endMs }: TaskOutcome): readonly Span[] {
  return lastStartMs === undefined || endMs === undefined
    ? earlier
    : [...earlier, { startMs: lastStartMs, endMs }];
}

/** The last step lasts for ever. */
export function capacitySpans({ capacity }: Outcome): (CapacityStep & Span)[] {
  return capacity.map((step, at) => ({
    ...step,
    startMs: step.atMs,
    endMs: capacity[at + 1]?.atMs ?? Infinity,
  }));
}

/**
 * The time that the log itself covers: up to the last end that it records. A replay's own length would not do.
 * Each run would have another, and over the longer of two, the same work on one fleet is always the same utilisation.
 */
export function coveredPeriod({ jobs, groups = [], period }: History, { fromMs }: Outcome): Span {
  let endMs = fromMs;
  const cover = (submitMs: number, task: PastTask): void => {
    const { startMs = submitMs, lastStartMs = startMs, runMs, doubt, overhead } = task;
    endMs = Math.max(endMs, doubt === 'estimate' ? submitMs : lastStartMs + runMs + (overhead?.afterMs ?? 0));
  };
  for (const { submitMs, task, tasks } of jobs) {
    cover(submitMs, task);
    tasks?.forEach((each) => cover(submitMs, each));
  }
  for (const { submitMs, startMs, heldMs = 0 } of groups) cover(submitMs, { startMs, runMs: heldMs });
  return { startMs: fromMs, endMs: Math.min(endMs, period?.untilMs ?? Infinity) };
}
