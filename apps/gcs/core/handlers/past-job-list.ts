// The jobs as they were at a position. A job's name, project and command never change, so the search runs on the jobs as
// they are now. The outline and the time of each job's end narrow it by state, and an excerpt then gives the exact state.
import { numberOfJob, type JobSummary } from '#contracts';
import { summarizeJob } from '#domain/cluster';
import type { Call } from '../call.js';
import { PAGE_WITHIN_MS } from '../history/find-events.js';
import type { Moment } from '../past/past.js';
import { searchJobs, type JobFilter } from './job-search.js';

/** The first batch is one page, since that is mostly the answer. Later ones have this many. */
const JOBS_AT_ONCE = 1000;

/** Newest first. With `reached`, the jobs before that position are yet to be looked at. */
interface Batch {
  jobs: JobSummary[];
  reached?: number;
}

/** Those that ran at the call's moment, as they are now. */
export async function* runningJobsAt(call: Call, filter: Partial<JobFilter>): AsyncGenerator<Batch> {
  const { before = Infinity, limit = JOBS_AT_ONCE } = filter;
  const ids = new Map(Array.from((await call.outline()).runningJobs, (id) => [numberOfJob(id), id]));
  const newest = Float64Array.from(ids.keys())
    .filter((position) => position < before)
    .sort()
    .reverse();
  for (let from = 0, end = limit; from < newest.length; from = end, end += JOBS_AT_ONCE) {
    const keys = Array.from(newest.subarray(from, end), (position) => ids.get(position) ?? '');
    const jobs = await searchJobs(call, { ...filter, states: undefined, keys, limit: keys.length });
    yield { jobs, reached: end < newest.length ? newest[end - 1] : undefined };
  }
}

/** Among them is every job that passed at the moment. */
async function* candidatesAt(
  call: Call,
  { position, atMs }: Moment,
  filter: JobFilter,
): AsyncGenerator<Batch> {
  const { states, sinceMs = 0 } = filter;
  if (states?.every((state) => state === 'RUNNING')) return yield* runningJobsAt(call, filter);
  const unfinished = states?.filter((state) => state === 'PENDING' || state === 'RUNNING');
  const wasLive = !!states && unfinished?.length === states.length;
  const narrowed =
    unfinished?.length === 0
      ? { untilMs: atMs }
      : { states: undefined, sinceMs: wasLive ? atMs : Math.min(sinceMs, atMs) || undefined };
  const running = states && !states.includes('RUNNING') ? (await call.outline()).runningJobs : new Set();
  let before: number | undefined = Math.min(filter.before ?? Infinity, position + 1);
  for (let { limit } = filter; before !== undefined; limit = JOBS_AT_ONCE) {
    const jobs = await searchJobs(call, { ...filter, ...narrowed, before, limit });
    before = jobs[limit - 1]?.position;
    yield { jobs: jobs.filter(({ id }) => !running.has(id)), reached: before };
  }
}

/** A search that takes long gives what it has, and how far it has come. */
export async function listPastJobs(call: Call, moment: Moment, filter: JobFilter): Promise<Batch> {
  const { clock } = call.term.ports.host;
  const { states, sinceMs = 0, limit } = filter;
  const passes = ({ state, endedAtMs = Infinity }: JobSummary): boolean =>
    (states?.includes(state) ?? true) && endedAtMs >= sinceMs;
  const endMs = clock.elapsedMs() + PAGE_WITHIN_MS;
  const jobs: JobSummary[] = [];
  for await (const { jobs: candidates, reached } of candidatesAt(call, moment, filter)) {
    while (candidates.length > 0) {
      const some = candidates.splice(0, limit);
      const then = await call.readAt({ jobs: some.map(({ id }) => id) }, (cluster) =>
        some.map((job) => {
          const live = cluster.jobs.get(job.id);
          return live ? summarizeJob(live) : job;
        }),
      );
      if (jobs.push(...then.filter(passes)) >= limit) return { jobs };
    }
    if (clock.elapsedMs() > endMs) return { jobs, reached };
  }
  return { jobs };
}
