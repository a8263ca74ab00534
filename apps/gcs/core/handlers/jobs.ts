import type { Checked, JobDetail, JobSummary } from '#contracts';
import {
  jobStateOf,
  referencesOf,
  reject,
  submitJob,
  summarizeAttempt,
  summarizeJob,
  type Cluster,
  type Job,
} from '#domain/cluster';
import { projectFor, sees } from '../access/caller.js';
import type { Call, Handlers } from '../call.js';
import { searchTextOf } from '../ledger/read-model.js';
import { first, fitPage, pageOf } from '../paging.js';
import { noticeOnJob } from './notices.js';
import { parentsOf } from './parents.js';
import { checkJob, projectOfJob } from './validation.js';

type JobFilter = Omit<Checked<'job.list'>, 'project'> & { projects?: string[] };

const searchTexts = new WeakMap<Job, string>();

function mentions(job: Job, search: string): boolean {
  const text = searchTexts.get(job) ?? searchTextOf(summarizeJob(job));
  searchTexts.set(job, text);
  return text.includes(search);
}

/** Newest first. */
function liveJobs({ jobs }: Cluster, filter: JobFilter): JobSummary[] {
  const { states, projects, search, before = Infinity, limit } = filter;
  const matches = (job: Job): boolean =>
    job.position < before &&
    (!projects || projects.includes(job.project)) &&
    (!states || states.includes(jobStateOf(job))) &&
    (!search || mentions(job, search));
  return first([...jobs.values()].reverse(), limit, matches).map(summarizeJob);
}

/** Another project's job looks like one that does not exist. */
export function liveJob({ caller }: Call, { jobs }: Cluster, id: string): Job | undefined {
  const job = jobs.get(id);
  return job && sees(caller, job) ? job : undefined;
}

/** Ask only after a turn has shown that the job is not live: by then its record is committed. */
export async function endedJob({ term, caller }: Call, id: string): Promise<JobDetail> {
  return (await term.readModel.job(id, caller.projects)) ?? reject('unknown-job', `no job has the id ${id}`);
}

export const jobHandlers: Handlers<'job.submit' | 'job.get' | 'job.list' | 'job.attempts'> = {
  async 'job.submit'(request, call) {
    await checkJob(call, request);
    const parents = await parentsOf(call, referencesOf([request.spec]));
    const job = await call.decide((context) =>
      submitJob(context, projectOfJob(call.caller, context.cluster, request), request, parents),
    );
    return { job, notice: noticeOnJob(call, job) };
  },

  async 'job.get'({ job: id, waitMs }, call) {
    const hasEnded = (cluster: Cluster): boolean => !liveJob(call, cluster, id);
    const live = await call.readWhen(`job ${id}`, waitMs, hasEnded, (cluster) => {
      const job = liveJob(call, cluster, id);
      return job && { ...summarizeJob(job), spec: job.spec };
    });
    return live ?? endedJob(call, id);
  },

  async 'job.list'({ project, search, limit, ...rest }, call) {
    const projects = project === undefined ? call.caller.projects : [projectFor(call.caller, project)];
    const filter = { ...rest, projects, search: search?.toLowerCase() || undefined, limit: limit + 1 };
    // Live jobs first: one that ends between the two reads is then seen twice, and not missed.
    const live = await call.read((cluster) => liveJobs(cluster, filter));
    const wantsEnded = filter.states?.some((state) => state !== 'PENDING' && state !== 'RUNNING') ?? true;
    const ended = wantsEnded ? await call.term.readModel.jobs({ ...filter, order: 'newest' }) : [];
    const byId = new Map([...live, ...ended].map((job) => [job.id, job]));
    const jobs = [...byId.values()].sort((a, b) => b.position - a.position);
    const { items, next } = pageOf(jobs, limit, ({ position }) => position);
    return { jobs: items, next };
  },

  async 'job.attempts'({ job: id, after, limit }, call) {
    const live = await call.read((cluster) => {
      const job = liveJob(call, cluster, id);
      return job && first(job.attempts, limit).map(summarizeAttempt);
    });
    if (!live) await endedJob(call, id);
    const ended = await call.term.readModel.attempts({
      key: id,
      after,
      before: call.position + 1,
      order: 'oldest',
      limit: limit + 1,
    });
    const { items, next } = pageOf(ended, limit, ({ position }) => position);
    // Two lists share the message.
    return { live: fitPage(live ?? [], (attempt) => 2 * JSON.stringify(attempt).length), ended: items, next };
  },
};
