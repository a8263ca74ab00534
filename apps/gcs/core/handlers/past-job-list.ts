// The jobs as they were at a position. A job's name, project and command never change, so the search runs on the jobs as
// they are now. The outline and the time of each job's end narrow it by state, and an excerpt then gives the exact state.
import type { JobSummary } from '#contracts';
import { summarizeJob } from '#domain/cluster';
import type { Call } from '../call.js';
import { PAGE_WITHIN_MS } from '../history/find-events.js';
import type { Moment } from '../past/past.js';
import { searchJobs, type JobFilter } from './job-search.js';

const IDS_AT_ONCE = 1000;

/** The number in a job's id is its position. */
const positionOf = (id: string): number => parseInt(id.slice(1), 10);

/** Those that ran at the call's moment, as they are now: newest first, and some at a time. */
export async function* runningJobsAt(call: Call, filter: Partial<JobFilter>): AsyncGenerator<JobSummary[]> {
  const { before = Infinity, limit = IDS_AT_ONCE } = filter;
  const ids = new Map(Array.from((await call.outline()).runningJobs, (id) => [positionOf(id), id]));
  const newest = Float64Array.from(ids.keys())
    .filter((position) => position < before)
    .sort()
    .reverse();
  // Without a search, the first few are the answer.
  for (let from = 0, size = limit; from < newest.length; from += size, size = IDS_AT_ONCE) {
    const keys = Array.from(newest.subarray(from, from + size), (position) => ids.get(position) ?? '');
    yield await searchJobs(call, { ...filter, states: undefined, keys, limit: keys.length });
  }
}

/** Among them is every job that passed at the moment. */
async function* candidatesAt(
  call: Call,
  { position, atMs }: Moment,
  filter: JobFilter,
): AsyncGenerator<JobSummary[]> {
  const { states, sinceMs = 0, limit } = filter;
  const unfinished = states?.filter((state) => state === 'PENDING' || state === 'RUNNING');
  if (states?.every((state) => state === 'RUNNING')) return yield* runningJobsAt(call, filter);
  const wasOver = unfinished?.length === 0;
  const wasLive = !!states && unfinished?.length === states.length;
  const narrowed = wasOver
    ? { untilMs: atMs }
    : { states: undefined, sinceMs: wasLive ? atMs : Math.min(sinceMs, atMs) || undefined };
  const running = states && !states.includes('RUNNING') ? (await call.outline()).runningJobs : new Set();
  for (let before = Math.min(filter.before ?? Infinity, position + 1); ;) {
    const jobs = await searchJobs(call, { ...filter, ...narrowed, before });
    yield jobs.filter(({ id }) => !running.has(id));
    if (jobs.length < limit) return;
    before = jobs.at(-1)?.position ?? 0;
  }
}

/** Newest first. With `reached`, time ran out, and the jobs before that position are yet to be looked at. */
export async function listPastJobs(
  call: Call,
  moment: Moment,
  filter: JobFilter,
): Promise<{ jobs: JobSummary[]; reached?: number }> {
  const { clock } = call.term.ports.host;
  const { states, sinceMs = 0, limit } = filter;
  const endMs = clock.elapsedMs() + PAGE_WITHIN_MS;
  const jobs: JobSummary[] = [];
  for await (const candidates of candidatesAt(call, moment, filter))
    for (let from = 0; from < candidates.length; from += limit) {
      const some = candidates.slice(from, from + limit);
      const then = await call.readAt({ jobs: some.map(({ id }) => id) }, (cluster) =>
        some.map((job) => {
          const live = cluster.jobs.get(job.id);
          return live ? summarizeJob(live) : job;
        }),
      );
      const passes = ({ state, endedAtMs = Infinity }: JobSummary): boolean =>
        (states?.includes(state) ?? true) && endedAtMs >= sinceMs;
      if (jobs.push(...then.filter(passes)) >= limit) return { jobs };
      if (clock.elapsedMs() > endMs && some.length === limit) return { jobs, reached: some.at(-1)?.position };
    }
  return { jobs };
}
