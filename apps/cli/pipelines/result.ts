// What came of a pipeline whose jobs have all ended.
import { counted, formatList, type JobSummary } from '#contracts';
import { describeOutcome } from '../jobs/outcome.js';

const SHOWN_CAUSES = 10;

export type Fate = 'succeeded' | 'failed' | 'cancelled' | 'not needed';

/** A job was not needed if it waited, directly or through others, for a failure that did not come. */
export function fateOf({ state, cancellation }: JobSummary): Fate {
  if (state !== 'CANCELLED') return state === 'FAILED' ? 'failed' : 'succeeded';
  return cancellation?.dependency?.root.outcome === 'SUCCEEDED' ? 'not needed' : 'cancelled';
}

/** Counts jobs by their fate. */
export class Tally {
  readonly counts: Record<Fate, number> = { succeeded: 0, 'not needed': 0, failed: 0, cancelled: 0 };

  get isSuccess(): boolean {
    return this.counts.failed + this.counts.cancelled === 0;
  }

  /** Such as "3 succeeded", for each fate that some job had. */
  terms(): string[] {
    return Object.entries(this.counts).flatMap(([fate, count]) => (count > 0 ? `${count} ${fate}` : []));
  }
}

interface Cause {
  /** Absent for a job outside the pipeline. */
  job?: JobSummary;
  /** The names or ids of the jobs that were cancelled for it. */
  cancelled: string[];
}

/** By id, the jobs at which trouble began: those that failed or that someone cancelled, in or outside the pipeline. */
export function causesOf(jobs: readonly JobSummary[]): Map<string, Cause> {
  const causes = new Map<string, Cause>();
  for (const job of jobs) {
    const fate = fateOf(job);
    const root = job.cancellation?.dependency?.root;
    if (fate === 'failed' || (fate === 'cancelled' && !root)) causes.set(job.id, { job, cancelled: [] });
  }
  for (const job of jobs) {
    const root = job.cancellation?.dependency?.root;
    if (!root || fateOf(job) !== 'cancelled') continue;
    const cause = causes.get(root.job) ?? { cancelled: [] };
    cause.cancelled.push(job.name ?? job.id);
    causes.set(root.job, cause);
  }
  return causes;
}

export function describeCauses(causes: ReadonlyMap<string, Cause>): string[] {
  const lines = [...causes].slice(0, SHOWN_CAUSES).flatMap(([id, { job, cancelled }]) => {
    const name = job?.name === undefined ? '' : `${job.name}: `;
    return [
      job ? name + describeOutcome(job) : `${id}, which was submitted earlier, did not succeed`,
      ...(cancelled.length > 0 ? [`  that cancelled ${formatList(cancelled)}`] : []),
    ];
  });
  const more = causes.size - SHOWN_CAUSES;
  return more > 0 ? [...lines, `and ${counted(more, 'other job')}`] : lines;
}
