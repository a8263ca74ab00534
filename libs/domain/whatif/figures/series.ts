// What the charts show. Its size does not depend on the history's.
import type { Outcome } from '../outcome.js';
import { pairedTasks, type Replays } from './compare.js';
import { attemptsOf, capacitySpans, HOUR_MS, type Span } from './spans.js';

/** Each number is a mean over one of the equal slices of a span. */
export type Timeline = Record<'cores' | 'gpus' | 'coreCapacity' | 'gpuCapacity' | 'waiting', number[]>;

/** Adds an amount over any stretch of time in constant time, by marking where its whole slices begin and end. */
class Slices {
  private readonly partial: number[];
  private readonly steps: number[];

  constructor(
    private readonly span: Span,
    private readonly count: number,
  ) {
    this.partial = new Array<number>(count + 1).fill(0);
    this.steps = [...this.partial];
  }

  add({ startMs, endMs }: Span, amount: number): void {
    this.raiseFrom(startMs, amount);
    this.raiseFrom(endMs, -amount);
  }

  means(): number[] {
    let level = 0;
    return this.partial.slice(0, -1).map((part, at) => {
      level += this.steps[at] ?? 0;
      return Math.max(0, level + part);
    });
  }

  private raiseFrom(atMs: number, amount: number): void {
    const { span, count, partial, steps } = this;
    const place = Math.max(0, (count * (atMs - span.startMs)) / (span.endMs - span.startMs));
    if (place >= count) return;
    const at = Math.floor(place);
    partial[at] = (partial[at] ?? 0) + amount * (at + 1 - place);
    steps[at + 1] = (steps[at + 1] ?? 0) + amount;
  }
}

/** A wait that never ends in a start is left out, or one job that can never run would seem to be a lasting queue. */
export function timelineOf(outcome: Outcome, span: Span, count: number): Timeline {
  const slices = (): Slices => new Slices(span, count);
  const [cores, gpus, coreCapacity, gpuCapacity, waiting] = [
    slices(),
    slices(),
    slices(),
    slices(),
    slices(),
  ];
  for (const step of capacitySpans(outcome)) {
    coreCapacity.add(step, step.cpuMillis / 1000);
    gpuCapacity.add(step, step.gpuMillis / 1000);
  }
  for (const task of outcome.tasks) {
    let sinceMs = task.eligibleMs;
    for (const attempt of attemptsOf(task)) {
      waiting.add({ startMs: Math.min(sinceMs ?? Infinity, attempt.startMs), endMs: attempt.startMs }, 1);
      sinceMs = attempt.endMs;
      if (task.inGroup) continue;
      cores.add(attempt, task.held.cpuMillis / 1000);
      gpus.add(attempt, task.held.gpuMillis / 1000);
    }
  }
  return {
    cores: cores.means(),
    gpus: gpus.means(),
    coreCapacity: coreCapacity.means(),
    gpuCapacity: gpuCapacity.means(),
    waiting: waiting.means(),
  };
}

/** Where each class of waits but the last ends. */
export const WAIT_BOUNDS_MS = [
  1000,
  10_000,
  60_000,
  600_000,
  ...[1, 4, 12, 24, 72].map((hours) => hours * HOUR_MS),
];

/** For each run, how many of the compared waits fall in each class. */
export function waitHistograms(replays: Replays): number[][] {
  const histograms = Array.from({ length: replays.after ? 2 : 1 }, () => [0, ...WAIT_BOUNDS_MS.map(() => 0)]);
  for (const { waits } of pairedTasks(replays)) {
    waits?.forEach(({ waitMs }, run) => {
      const at = WAIT_BOUNDS_MS.findLastIndex((boundMs) => waitMs >= boundMs) + 1;
      const counts = histograms[run] ?? [];
      counts[at] = (counts[at] ?? 0) + 1;
    });
  }
  return histograms;
}
