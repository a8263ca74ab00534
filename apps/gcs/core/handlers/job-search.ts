import { searchTextOf, type Checked, type JobSummary } from '#contracts';
import { jobStateOf, summarizeJob, type Cluster, type Job } from '#domain/cluster';
import type { Call } from '../call.js';
import { first } from '../paging.js';

export interface JobFilter extends Omit<Checked<'job.list'>, 'project' | 'explain' | 'at'> {
  projects?: string[];
  /** Only these, newest first. */
  keys?: string[];
  /** Leaves out the jobs that had not ended by then. */
  untilMs?: number;
}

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

function passes(
  job: Job,
  { states, projects, projectSearch = '', name, owner, group, before = Infinity }: JobFilter,
): boolean {
  return (
    job.position < before &&
    (!projects || projects.includes(job.project)) &&
    job.project.toLowerCase().includes(projectSearch) &&
    (!states || states.includes(jobStateOf(job))) &&
    (name === undefined || job.spec.name === name) &&
    (owner === undefined || job.owner === owner) &&
    (group === undefined || job.spec.group === group)
  );
}

function newestJobs({ jobs, jobIndex }: Cluster, filter: JobFilter, count: number): Job[] {
  const { keys, name } = filter;
  if (keys)
    return first(
      keys.flatMap((id) => jobs.get(id) ?? []),
      count,
      (job) => passes(job, filter),
    );
  const all = name === undefined ? [...jobs.values()] : jobIndex.named(name);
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

/** Up to the limit of the jobs that pass as they are now, live or ended, newest first. */
export async function searchJobs(call: Call, filter: JobFilter): Promise<JobSummary[]> {
  // Live jobs first: one that ends between the two reads is then seen twice, and not missed.
  const live = filter.untilMs === undefined ? await liveJobs(call, filter) : [];
  const wantsEnded = filter.states?.some((state) => state !== 'PENDING' && state !== 'RUNNING') ?? true;
  const ended = wantsEnded ? await call.term.readModel.jobs({ ...filter, order: 'newest' }) : [];
  const byId = new Map([...live, ...ended].map((job) => [job.id, job]));
  return [...byId.values()].sort((a, b) => b.position - a.position).slice(0, filter.limit);
}
