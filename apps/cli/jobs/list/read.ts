import type { BerthClient, CallOptions } from '#client';
import { formatCommand, type JobSummary } from '#contracts';
import { UNFINISHED, type JobFilter } from './filter.js';

/** The most that the API gives at once. */
const PAGE_JOBS = 1000;
/** Each answer may hold half a megabyte. */
const COMMANDS_AT_ONCE = 16;

export interface Reading extends CallOptions {
  /** `Infinity` for all. */
  limit: number;
  wholeCommands?: boolean;
}

async function withWholeCommand(
  client: BerthClient,
  job: JobSummary,
  options: CallOptions,
): Promise<JobSummary> {
  if (!job.commandCut) return job;
  const { spec } = await client.query('job.get', { job: job.id }, options);
  return { ...job, commandLine: formatCommand(spec.command), commandCut: undefined };
}

/** The newest jobs, with why they wait. */
export async function* readJobs(
  client: BerthClient,
  filter: JobFilter,
  { limit, wholeCommands, ...options }: Reading,
): AsyncGenerator<JobSummary> {
  const held: JobSummary[] = [];
  const release = (): Promise<JobSummary[]> =>
    Promise.all(held.splice(0).map((job) => withWholeCommand(client, job, options)));
  let count = 0;
  for await (const job of client.jobs(
    { ...filter, explain: true, limit: Math.min(limit, PAGE_JOBS) },
    options,
  )) {
    if (!wholeCommands) yield job;
    else if (held.push(job) === COMMANDS_AT_ONCE) yield* await release();
    if (++count === limit) break;
  }
  yield* await release();
}

/** The same as a list, and whether there are more. */
export async function newestJobs(
  client: BerthClient,
  filter: JobFilter,
  reading: Reading,
): Promise<{ jobs: JobSummary[]; more: boolean }> {
  const jobs: JobSummary[] = [];
  for await (const job of readJobs(client, filter, { ...reading, limit: reading.limit + 1 })) jobs.push(job);
  return { jobs: jobs.slice(0, reading.limit), more: jobs.length > reading.limit };
}

/** Little enough to be kept of a hundred thousand jobs. */
export type BareJob = Pick<JobSummary, 'id' | 'owner' | 'state' | 'position'>;

export const bare = ({ id, owner, state, position }: JobSummary): BareJob => ({ id, owner, state, position });

export async function unfinishedJobs(client: BerthClient, filter: JobFilter): Promise<BareJob[]> {
  const jobs: BareJob[] = [];
  for await (const job of client.jobs({ states: [...UNFINISHED], ...filter, limit: PAGE_JOBS }))
    jobs.push(bare(job));
  return jobs;
}
