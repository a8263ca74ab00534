import { searchTextOf, type Checked, type JobSummary } from '#contracts';
import { jobStateOf, summarizeJob, type Cluster, type Job } from '#domain/cluster';
import { projectFor } from '../access/caller.js';
import type { Call, Handlers } from '../call.js';
import { first, pageOf } from '../paging.js';

type JobFilter = Omit<Checked<'job.list'>, 'project' | 'explain'> & { projects?: string[] };

/** Keeping longer ones would double what large commands take of memory. */
const CACHED_LENGTH = 500;
/** Of the jobs that one turn searches, so that no search holds up a commit for long. */
const SEARCHED_BYTES = 8 * 2 ** 20;

const searchTexts = new WeakMap<Job, string>();

function mentions(job: Job, search: string): boolean {
  const text = searchTexts.get(job) ?? searchTextOf(job.id, job.spec);
  if (text.length <= CACHED_LENGTH) searchTexts.set(job, text);
  return text.includes(search);
}

function passes(job: Job, { states, projects, name, owner, group, before = Infinity }: JobFilter): boolean {
  return (
    job.position < before &&
    (!projects || projects.includes(job.project)) &&
    (!states || states.includes(jobStateOf(job))) &&
    (name === undefined || job.spec.name === name) &&
    (owner === undefined || job.owner === owner) &&
    (group === undefined || job.spec.group === group)
  );
}

function newestJobs({ jobs, jobIndex }: Cluster, filter: JobFilter, count: number): Job[] {
  const all = filter.name === undefined ? [...jobs.values()] : jobIndex.named(filter.name);
  return first(all.reverse(), count, (job) => passes(job, filter));
}

function* turnsOf(jobs: Job[]): Generator<Job[]> {
  for (let start = 0, end = 0; start < jobs.length; start = end) {
    for (let bytes = 0; end < jobs.length && bytes < SEARCHED_BYTES; end++)
      bytes += jobs[end]?.weightBytes ?? 0;
    yield jobs.slice(start, end);
  }
}

/** Newest first. */
async function liveJobs(call: Call, filter: JobFilter): Promise<JobSummary[]> {
  const { search, limit } = filter;
  if (!search) return call.read((cluster) => newestJobs(cluster, filter, limit).map(summarizeJob));
  const found: JobSummary[] = [];
  for (const some of turnsOf(await call.read((cluster) => newestJobs(cluster, filter, Infinity)))) {
    const look = ({ jobs }: Cluster): JobSummary[] => {
      const matches = (job: Job): boolean => jobs.has(job.id) && passes(job, filter) && mentions(job, search);
      return first(some, limit - found.length, matches).map(summarizeJob);
    };
    if (found.push(...(await call.read(look))) === limit) break;
  }
  return found;
}

/** The scheduler is asked once for the whole page. Without its answer the page stays as it is. */
async function withWaitReasons(call: Call, page: JobSummary[]): Promise<JobSummary[]> {
  const jobs = page.filter(({ state, waitsFor }) => state === 'PENDING' && !waitsFor).map(({ id }) => id);
  if (jobs.length === 0) return page;
  const answer = await call.term.ports.advise('scheduler.reasons', { jobs, position: call.position });
  return page.map((job) => ({ ...job, waitReason: answer?.reasons[job.id] }));
}

export const jobListHandlers: Handlers<'job.list'> = {
  async 'job.list'({ project, search, limit, explain, ...rest }, call) {
    const projects = project === undefined ? call.caller.projects : [projectFor(call.caller, project)];
    const filter = { ...rest, projects, search: search?.toLowerCase() || undefined, limit: limit + 1 };
    // Live jobs first: one that ends between the two reads is then seen twice, and not missed.
    const live = await liveJobs(call, filter);
    const wantsEnded = filter.states?.some((state) => state !== 'PENDING' && state !== 'RUNNING') ?? true;
    const ended = wantsEnded ? await call.term.readModel.jobs({ ...filter, order: 'newest' }) : [];
    const byId = new Map([...live, ...ended].map((job) => [job.id, job]));
    const jobs = [...byId.values()].sort((a, b) => b.position - a.position);
    const { items, next } = pageOf(jobs, limit, ({ position }) => position);
    return { jobs: explain ? await withWaitReasons(call, items) : items, next };
  },
};
