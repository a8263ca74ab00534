// What a person types for a job: its id, its name, or the start of its id.
import type { JobSummary } from './api/index.js';
import { BerthError } from './errors.js';
import { formatAge } from './quantity.js';

/** How many of the jobs that a reference stands for are told. */
export const LISTED_CANDIDATES = 10;

export type Candidate = Pick<JobSummary, 'id' | 'name' | 'state' | 'owner' | 'submittedAtMs'>;

/** The jobs that a reference may stand for, newest first. */
export interface Candidates {
  jobs: Candidate[];
  /** There are others. */
  more: boolean;
}

/** With the letters that `randomId` draws from. What is spelled so is never looked up as a name. */
export function isWholeJobId(reference: string): boolean {
  return /^j\d+-[0-9a-hjkmnp-tv-z]{6}$/.test(reference);
}

/** The number in a job's id, which is the position at which it was submitted. */
export function numberOfJob(id: string): number {
  return parseInt(id.slice(1), 10);
}

/** If it has a job's number, the start of the only id with that number: `j12-` for `j12` or `12`. */
export function numberedPrefix(reference: string): string | undefined {
  const [, number, tag = '-'] = /^j(\d+)(-\w*)?$/.exec(reference) ?? /^(\d+)$/.exec(reference) ?? [];
  return number && `j${number}${tag}`;
}

/** A name may hold anything, even a line break. */
function quoted(text: string): string {
  return /^[\p{L}\p{N}_.:/@+=-]+$/u.test(text) ? text : JSON.stringify(text);
}

function linesOf(jobs: readonly Candidate[], nowMs: number): string[] {
  const rows = jobs.map(({ id, name, state, owner, submittedAtMs }) => [
    id,
    name === undefined ? '-' : quoted(name),
    state,
    owner,
    `${formatAge(nowMs - submittedAtMs)} ago`,
  ]);
  const widthOf = (column: number): number => Math.max(...rows.map((row) => row[column]?.length ?? 0));
  return rows.map((row) => `  ${row.map((cell, at) => cell.padEnd(widthOf(at))).join('  ')}`.trimEnd());
}

/** The id of the only candidate, or why the reference will not do. */
export function onlyJob(reference: string, { jobs, more }: Candidates, nowMs: number): string | BerthError {
  const [first, second] = jobs;
  if (first && !second) return first.id;
  const kind = isWholeJobId(reference) ? 'id' : 'id or name';
  if (!first) return new BerthError('unknown-job', `no job has the ${kind} ${quoted(reference)}`);
  const count = `${more ? 'more than ' : ''}${jobs.length}`;
  const heading = `${quoted(reference)} could mean ${count} jobs; give the id of one:`;
  return new BerthError('ambiguous-job', [heading, ...linesOf(jobs, nowMs)].join('\n'));
}
