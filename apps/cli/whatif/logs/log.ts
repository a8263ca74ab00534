// What the readers of other schedulers' logs have in common.
import { BerthError, counted, type Demand, type JobSpec } from '#contracts';
import type { History, Skipped } from '#domain/whatif';
import { invalidAt } from '../invalid-at.js';

export const MAX_JOBS = 2_000_000;
export const DEFAULT_PROJECT = 'default';
export const UNKNOWN_OWNER = 'unknown';

const SHOWN_LINES = 3;

export interface Log {
  /** It has no nodes if the log does not tell them. */
  history: History;
  /** The instant that the log counts its seconds from. */
  zeroMs: number;
  /** Where the nodes come from, or else why there are none. */
  aboutNodes: string;
}

/** Counts the rows that are left out, by reason. */
export class SkippedRows {
  private readonly byReason = new Map<string, Skipped>();

  add(reason: string, line: number): void {
    const skipped = this.byReason.get(reason) ?? { reason, count: 0, examples: [] };
    this.byReason.set(reason, skipped);
    if (++skipped.count <= SHOWN_LINES) skipped.examples.push(`line ${line}`);
  }

  /** The commonest first. */
  list(): Skipped[] {
    return [...this.byReason.values()].sort((a, b) => b.count - a.count);
  }
}

export function noJobs(label: string, skipped: SkippedRows): BerthError {
  const reasons = skipped
    .list()
    .map(({ reason, count, examples }) => `\n  ${counted(count, 'row')}: ${reason} (first: ${examples[0]})`);
  return invalidAt(
    label,
    `has no job to replay${reasons.length > 0 ? '. It skipped' : ''}${reasons.join('')}`,
  );
}

export function tooManyJobs(label: string): BerthError {
  return invalidAt(label, `has more than ${MAX_JOBS} jobs; replay a part of it at a time`);
}

/** The limits of other schedulers are hard, so a job has no grace period. */
export function specOf(demand: Demand, timeoutMs: number | undefined): JobSpec {
  return { command: ['true'], demand, tasks: 1, priority: 0, retries: 0, graceMs: 0, timeoutMs };
}

/** A log may use an id again. The later jobs are then `12#2`, `12#3` and so on. */
export class JobIds {
  repeats = 0;
  private readonly uses = new Map<string, number>();

  next(id: string): string {
    const nth = (this.uses.get(id) ?? 0) + 1;
    this.uses.set(id, nth);
    if (nth === 1) return id;
    this.repeats++;
    return `${id}#${nth}`;
  }
}

/** Makes each value once, since millions of rows have few that differ. */
export class Interned<Value> {
  private readonly values = new Map<string, Value>();

  get(key: string, make: (key: string) => Value): Value {
    const known = this.values.get(key);
    if (known !== undefined) return known;
    const own = detached(key);
    const value = make(own);
    this.values.set(own, value);
    return value;
  }
}

/** A part of a string keeps the whole in memory, here a large piece of the file. A copy does not. */
export function detached(text: string): string {
  return Buffer.from(text).toString();
}
