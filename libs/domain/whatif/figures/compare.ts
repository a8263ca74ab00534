// The figures of one or two replays of a history. Two things keep them comparable. Waits are taken only from the tasks
// that start in every run, or a change that lets a long-suffering task start at all would seem to make things worse.
// Utilisation and cost are taken over one period, which the history fixes.
import type { History } from '../history.js';
import type { Outcome, TaskOutcome } from '../outcome.js';
import { coveredPeriod, type Span } from './spans.js';
import { supplyOf, UseTally, type Supply, type UseFigures } from './use.js';
import { recordedWaits, replayedWait, WaitTally, type Wait, type WaitFigures } from './waits.js';

/** Two replays of one history list its tasks in one order. */
export interface Replays {
  history: History;
  before: Outcome;
  /** Absent when nothing was changed. */
  after?: Outcome;
}

/** Of one run, for all projects or for one. A gang or a group counts as one task. */
export interface Figures extends WaitFigures, UseFigures {
  neverStarted: number;
  /** Tasks that were stopped, and never ran again. */
  neverRestarted: number;
  /** The waits of those that start in this run and not in the other. */
  onlyHere: Pick<WaitFigures, 'waits' | 'meanWaitMs'>;
  /** From the start of the period. */
  lastEndMs: number | null;
}

export interface Compared {
  tasks: number;
  /** Tasks whose duration is only a lower bound, or only an estimate. */
  lowerBounds: number;
  estimates: number;
  /** What the log says of the same tasks, as far as it gives their starts. */
  recorded?: WaitFigures;
  before: Figures;
  after?: Figures;
}

/** Tasks that never ran to their end for one reason, in each run. */
export interface Unfinished {
  reason: string;
  before: number;
  after: number;
  firstJob: string;
}

export interface Comparison {
  period: Span;
  all: Compared;
  /** The largest user first. */
  projects: (Compared & { project: string })[];
  /** The commonest first. */
  unfinished: Unfinished[];
}

/** A task as each run has it, its waits if it starts in all of them, and its slowdowns if it also ends. */
export function* pairedTasks({
  before,
  after,
}: Replays): Generator<{ tasks: [TaskOutcome, ...TaskOutcome[]]; waits?: Wait[] }> {
  for (const [at, task] of before.tasks.entries()) {
    const other = after?.tasks[at];
    if (after && (other?.job !== task.job || other.index !== task.index))
      throw new Error(`the replays list different tasks, from job ${task.job} on`);
    const tasks: [TaskOutcome, ...TaskOutcome[]] = other ? [task, other] : [task];
    const waits = tasks.map(replayedWait);
    if (!waits.every((wait) => wait !== undefined)) yield { tasks };
    else if (waits.every(({ slowdown }) => slowdown !== undefined)) yield { tasks, waits };
    else yield { tasks, waits: waits.map(({ waitMs }) => ({ waitMs })) };
  }
}

class RunTally {
  readonly use: UseTally;
  private readonly waits = new WaitTally();
  private readonly onlyHere = new WaitTally();
  private neverStarted = 0;
  private neverRestarted = 0;
  private lastEndMs: number | null = null;

  constructor(
    supply: Supply,
    private readonly period: Span,
  ) {
    this.use = new UseTally(supply, period);
  }

  add(task: TaskOutcome, compared: Wait | undefined): void {
    this.use.add(task);
    const wait = compared ?? replayedWait(task);
    if (wait) (compared ? this.waits : this.onlyHere).add(wait);
    if (task.startMs === undefined) this.neverStarted += 1;
    else if (task.endMs === undefined) this.neverRestarted += 1;
    else this.lastEndMs = Math.max(this.lastEndMs ?? 0, task.endMs - this.period.startMs);
  }

  figures(all: RunTally | undefined): Figures {
    const { neverStarted, neverRestarted, lastEndMs } = this;
    const { waits, meanWaitMs } = this.onlyHere.figures();
    return {
      ...this.waits.figures(),
      ...this.use.figures((all ?? this).use),
      neverStarted,
      neverRestarted,
      onlyHere: { waits, meanWaitMs },
      lastEndMs,
    };
  }
}

class Tally {
  readonly runs: [RunTally, ...RunTally[]];
  private readonly recorded = new WaitTally();
  private readonly counts = { tasks: 0, lowerBounds: 0, estimates: 0 };

  constructor([first, ...others]: [Supply, ...Supply[]], period: Span) {
    this.runs = [new RunTally(first, period), ...others.map((supply) => new RunTally(supply, period))];
  }

  add(tasks: [TaskOutcome, ...TaskOutcome[]], waits: Wait[] | undefined, recorded: Wait | undefined): void {
    this.counts.tasks += 1;
    if (tasks[0].doubt) this.counts[tasks[0].doubt === 'estimate' ? 'estimates' : 'lowerBounds'] += 1;
    if (recorded) this.recorded.add(recorded);
    tasks.forEach((task, run) => this.runs[run]?.add(task, waits?.[run]));
  }

  figures(all: Tally): Compared {
    const recorded = this.recorded.figures();
    return {
      ...this.counts,
      recorded: recorded.waits > 0 ? recorded : undefined,
      before: this.runs[0].figures(all.runs[0]),
      after: this.runs[1]?.figures(all.runs[1]),
    };
  }
}

function unfinishedOf(replays: Replays): Unfinished[] {
  const byReason = new Map<string, Unfinished>();
  for (const run of ['before', 'after'] as const) {
    for (const { unfinished: reason, job } of replays[run]?.tasks ?? []) {
      if (reason === undefined) continue;
      const entry = byReason.get(reason) ?? { reason, before: 0, after: 0, firstJob: job };
      entry[run] += 1;
      byReason.set(reason, entry);
    }
  }
  return [...byReason.values()].sort((a, b) => b.before + b.after - a.before - a.after);
}

export function compareReplays(
  replays: Replays,
  period = coveredPeriod(replays.history, replays.before),
): Comparison {
  const { history, before, after } = replays;
  const supplies: [Supply, ...Supply[]] = [supplyOf(before, period)];
  if (after) supplies.push(supplyOf(after, period));
  const recordedWait = recordedWaits(history);
  const all = new Tally(supplies, period);
  const projects = new Map<string, Tally>();
  for (const { tasks, waits } of pairedTasks(replays)) {
    const { project } = tasks[0];
    const own = projects.get(project) ?? new Tally(supplies, period);
    projects.set(project, own);
    const recorded = waits && recordedWait(tasks[0]);
    all.add(tasks, waits, recorded);
    own.add(tasks, waits, recorded);
  }
  const sizeOf = ({ runs }: Tally): number => runs.reduce((sum, { use }) => sum + use.dominantShare, 0);
  return {
    period,
    all: all.figures(all),
    projects: [...projects]
      .sort(([, a], [, b]) => sizeOf(b) - sizeOf(a))
      .map(([project, tally]) => ({ project, ...tally.figures(all) })),
    unfinished: unfinishedOf(replays),
  };
}
