/**
 * Checks that a task never runs twice at once, by the order of the lines that tasks wrote.
 *
 * The ledger cannot show that: it has one live attempt whatever the machines do. But a running attempt writes all
 * the time, so one that runs beside its successor, or after the ledger has ended it, leaves a line out of order.
 *
 * A restore makes the cluster forget attempts, and then it cannot keep them apart. So a restore excuses only lines
 * that follow it, and only if it took away the very event that would have prevented them.
 */
import type { EventType, LedgerEvent } from '#contracts';
import { runOf, type Line, type Trace } from './trace-file.js';

export interface OverlapTerms {
  mayOverlap: Set<string>;
  atMostOnce: Set<string>;
  /** The events that each restore took away. */
  taken: LedgerEvent[][];
}

class OverlapCheck {
  readonly problems = new Set<string>();
  rerunsAfterRestores = 0;
  private restores = 0;
  /** Of each attempt, the events that the restores so far took away. */
  private readonly forgotten = new Map<string, { type: EventType; position: number; restore: number }[]>();
  /** Of each task, the starts in their order. */
  private readonly starts = new Map<string, Trace[]>();
  /** Of each attempt, the positions at which it was seen to end. */
  private readonly ends = new Map<string, number[]>();

  constructor(private readonly terms: OverlapTerms) {}

  see(line: Line): void {
    if (line.kind === 'restore') return this.forget(this.restores++);
    if (line.kind === 'ended') return append(this.ends, line.attempt, line.position);
    if (line.kind === 'start') this.checkStart(line);
    if (this.terms.mayOverlap.has(line.job)) return;
    this.checkOrder(line);
    this.checkEnd(line);
  }

  private forget(restore: number): void {
    for (const { type, position, data } of this.terms.taken[restore] ?? [])
      if ('attempt' in data) append(this.forgotten, data.attempt, { type, position, restore });
  }

  private forgottenOf(attempt: string, ...types: EventType[]): { position: number; restore: number }[] {
    return this.forgotten.get(attempt)?.filter(({ type }) => types.includes(type)) ?? [];
  }

  private checkStart(start: Trace): void {
    const earlier = this.starts.get(taskOf(start)) ?? [];
    const repeats = earlier.filter(({ attempt }) => attempt === start.attempt).length;
    const others = this.terms.atMostOnce.has(start.job) ? earlier : [];
    // A worker remembers an attempt until the ledger has its end.
    if (repeats > this.forgottenOf(start.attempt, 'attempt.ended').length)
      this.problems.add(`${runOf(start)} ran twice`);
    else if (others.some(({ attempt }) => !this.forgottenOf(attempt, 'attempt.placed', 'attempt.cleared')[0]))
      this.problems.add(`the at-most-once task ${taskOf(start)} ran twice`);
    else if (repeats + others.length > 0) this.rerunsAfterRestores++;
    append(this.starts, taskOf(start), start);
  }

  private checkOrder(line: Trace): void {
    const starts = this.starts.get(taskOf(line)) ?? [];
    const own = starts.findLastIndex(({ attempt }) => attempt === line.attempt);
    const forgottenBy = ({ attempt }: Trace): number | undefined =>
      this.forgottenOf(attempt, 'attempt.placed')[0]?.restore;
    for (const [index, other] of starts.entries())
      if ((index > own || other.number > line.number) && forgottenBy(other) === forgottenBy(line))
        this.problems.add(`${runOf(line)} wrote after attempt ${other.number} on ${other.node} had`);
  }

  private checkEnd(line: Trace): void {
    const undone = this.forgottenOf(line.attempt, 'attempt.ended').map(({ position }) => position);
    const end = this.ends.get(line.attempt)?.find((position) => !undone.includes(position));
    if (end !== undefined) this.problems.add(`${runOf(line)} wrote after the ledger had ended it, at ${end}`);
  }
}

const taskOf = ({ job, task }: Trace): string => `${job}[${task}]`;

function append<T>(lists: Map<string, T[]>, key: string, item: T): void {
  lists.set(key, [...(lists.get(key) ?? []), item]);
}

export function judgeOverlap(
  lines: Line[],
  terms: OverlapTerms,
): Pick<OverlapCheck, 'problems' | 'rerunsAfterRestores'> {
  const check = new OverlapCheck(terms);
  for (const line of lines) check.see(line);
  return check;
}
