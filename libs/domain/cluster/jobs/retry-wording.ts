// What a retry says about the work that it does not run again.
import { formatIndexes } from '#contracts';
import type { IndexRanges } from './index-ranges.js';
import type { KnownJob, Line } from './line.js';
import type { Obstacle } from './retry-parents.js';

const SHOWN_RETRIES = 3;

export function labelOf({ id, spec: { name } }: KnownJob): string {
  return name === undefined ? id : `${id} (${name})`;
}

function subjectOf(job: KnownJob, all: IndexRanges, tasks: IndexRanges): string {
  if (tasks.size === all.size) return labelOf(job);
  return `${tasks.size > 1 ? 'tasks' : 'task'} ${formatIndexes(tasks.ranges(), 10)} of ${labelOf(job)}`;
}

export function tellLeft({ original, newest }: Line, tasks: IndexRanges, cause: string): string {
  const job = tasks.without(newest.tasks.all).size === 0 ? newest : original;
  return `${subjectOf(job, job.tasks.all, tasks)} cannot run again: ${cause}`;
}

export function tellNothingToRetry(job: KnownJob, line: Line, among: IndexRanges): string {
  const opening = `nothing to retry in ${subjectOf(job, job.tasks.all, among)}`;
  const running = line.running(among).map(({ id }) => id);
  const retries = running.filter((id) => id !== job.id).slice(-SHOWN_RETRIES);
  if (retries.length > 1) return `${opening}: its retries ${retries.join(', ')} have not ended`;
  if (retries.length > 0) return `${opening}: its retry ${retries.join()} has not ended`;
  if (running.length > 0) return `${opening}: it has not ended, and has no failure to make up for so far`;
  const last = line.members.findLast(({ latest }) => latest.overlaps(among));
  return `${opening}: ${last?.id === job.id ? 'all of it' : `its retry ${last?.id}`} succeeded`;
}

/** It names the job to retry: where the chain of cancellations began, unless that has been retried since. */
export function tellObstacle(obstacle: Obstacle, lines: ReadonlyMap<string, Line>): string {
  if (obstacle.kind === 'hidden') return 'it depends on a job in a project that this token is not for';
  const { parent } = obstacle;
  if (obstacle.kind === 'not-needed') return `it runs only if ${labelOf(parent)} fails, and that succeeded`;
  const { failed } = parent.tasks;
  const root = failed.size > 0 ? undefined : parent.cancellation?.dependency?.root;
  const waits = `it depends on ${labelOf(parent)}, which`;
  if (root?.outcome === 'SUCCEEDED') return `${waits} was not needed`;
  const first = root && lines.get(root.job)?.unsuccessful.size ? root.job : parent.id;
  return `${waits} ${failed.size > 0 ? 'failed' : 'was cancelled'}; "berth retry ${first}" runs both`;
}
