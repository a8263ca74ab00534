import type { JobSummary } from '#contracts';
import { projectFor } from '../access/caller.js';
import type { Call, Handlers } from '../call.js';
import { pageOf } from '../paging.js';
import { searchJobs } from './job-search.js';
import { listPastJobs } from './past-job-list.js';

/** The scheduler is asked once for the whole page. Without its answer the page stays as it is. */
async function withWaitReasons(call: Call, page: JobSummary[]): Promise<JobSummary[]> {
  const jobs = page.filter(({ state, waitsFor }) => state === 'PENDING' && !waitsFor).map(({ id }) => id);
  if (jobs.length === 0) return page;
  const answer = await call.term.ports.advise('scheduler.reasons', { jobs, position: call.position });
  return page.map((job) => ({ ...job, waitReason: answer?.reasons[job.id] }));
}

export const jobListHandlers: Handlers<'job.list'> = {
  async 'job.list'({ project, search, projectSearch, limit, explain, ...rest }, call) {
    const projects = project === undefined ? call.caller.projects : [projectFor(call.caller, project)];
    const searches = {
      search: search?.toLowerCase() || undefined,
      projectSearch: projectSearch?.toLowerCase(),
    };
    const filter = { ...rest, ...searches, projects, limit: limit + 1 };
    const { jobs, reached } = call.moment
      ? await listPastJobs(call, call.moment, filter)
      : { jobs: await searchJobs(call, filter), reached: undefined };
    const { items, next = reached } = pageOf(jobs, limit, ({ position }) => position);
    return { jobs: explain && !call.moment ? await withWaitReasons(call, items) : items, next };
  },
};
