import type { Checked, JobSummary } from '#contracts';
import { jobStateOf, summarizeJob, type Cluster, type Job } from '#domain/cluster';
import { projectFor } from '../access/caller.js';
import type { Handlers } from '../call.js';
import { searchTextOf } from '../ledger/records.js';
import { pageOf } from './paging.js';

type Filter = Omit<Checked<'job.list'>, 'project'> & { projects?: string[] };

const searchTexts = new WeakMap<Job, string>();

function mentions(job: Job, search: string): boolean {
  if (!searchTexts.has(job)) searchTexts.set(job, searchTextOf(summarizeJob(job)));
  return searchTexts.get(job)?.includes(search) ?? false;
}

function liveJobs(
  { jobs }: Cluster,
  { states, projects, search, before = Infinity, limit }: Filter,
): JobSummary[] {
  const found: JobSummary[] = [];
  for (const job of [...jobs.values()].reverse()) {
    if (
      job.position >= before ||
      (projects && !projects.includes(job.project)) ||
      (states && !states.includes(jobStateOf(job)))
    )
      continue;
    if ((!search || mentions(job, search)) && found.push(summarizeJob(job)) >= limit) break;
  }
  return found;
}

export const jobListHandlers: Handlers<'job.list'> = {
  async 'job.list'({ project, search, limit, ...rest }, call) {
    const projects = project === undefined ? call.caller.projects : [projectFor(call.caller, project)];
    const filter = { ...rest, projects, search: search?.toLowerCase() || undefined, limit: limit + 1 };
    // Live jobs first: one that ends between the two reads is then seen twice, and not missed.
    const live = await call.read((cluster) => liveJobs(cluster, filter));
    const wantsEnded = filter.states?.some((state) => state !== 'PENDING' && state !== 'RUNNING') ?? true;
    const ended = wantsEnded ? await call.term.readModel.jobs({ ...filter, order: 'newest' }) : [];
    const jobs = [...new Map([...live, ...ended].map((job) => [job.id, job])).values()].sort(
      (a, b) => b.position - a.position,
    );
    const { items, next } = pageOf(jobs, limit, ({ position }) => position);
    return { jobs: items, next };
  },
};
