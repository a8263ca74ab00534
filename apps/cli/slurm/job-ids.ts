// Slurm's ids. A job's is the number in its own, `12_3` is a task of an array, and a task that has started also has its serial.
import { userInfo } from 'node:os';
import pLimit from 'p-limit';
import type { BerthClient } from '#client';
import { BerthError, isWholeJobId, numberOfJob } from '#contracts';
import { connectAsJob, connectAsPerson } from '../connect.js';
import { refuse } from './messages.js';

export const limitRequests = pLimit(16);

export interface Target {
  typed: string;
  job: string;
  /** Indexes, such as `3` or `1-4,7`. */
  tasks?: string;
  step?: string;
}

function partsOf(typed: string): { number: string; tasks?: string; step?: string } {
  if (isWholeJobId(typed)) return { number: String(numberOfJob(typed)) };
  const [, number, index, list, step] =
    /^(\d{1,15})(?:_(?:(\d+)|\[([\d,:-]+)(?:%\d+)?\]|\*))?(?:\.(\w+))?$/.exec(typed) ?? [];
  return number
    ? { number, tasks: index ?? list, step }
    : refuse(`${JSON.stringify(typed)} is not a job id, such as 12 or 12_3`);
}

/** If it is that of the job that this runs in. */
function ownTarget(typed: string): Target | undefined {
  const {
    BERTH_JOB_ID: job,
    BERTH_TASK_INDEX: index,
    SLURM_JOB_ID: serial,
    SLURM_ARRAY_JOB_ID: array,
  } = process.env;
  const { number, tasks, step } = partsOf(typed);
  if (job && number === String(numberOfJob(job))) return { typed, job, tasks, step };
  return job && array === String(numberOfJob(job)) && number === serial
    ? { typed, job, tasks: index, step }
    : undefined;
}

/** In a job, what concerns only that job needs no login. */
export function clientFor(ids: readonly string[] = []): BerthClient {
  const asJob = connectAsJob();
  if (asJob && ids.length > 0 && ids.every(ownTarget)) return asJob;
  try {
    return connectAsPerson();
  } catch (error) {
    if (!asJob || !(error instanceof BerthError)) throw error;
    return refuse(
      `a job's own token is good only for that job, and there is no login on this node: ${error.message}`,
    );
  }
}

async function findTarget(client: BerthClient, typed: string): Promise<Target | undefined> {
  const { number, tasks, step } = partsOf(typed);
  const { jobs } = await client.query('job.find', { reference: isWholeJobId(typed) ? typed : `j${number}-` });
  const job = jobs.find(({ id }) => numberOfJob(id) === Number(number));
  if (job) return { typed, job: job.id, tasks, step };
  if (tasks || number === '0') return undefined;
  const types = ['attempt.placed'];
  const { entries } = await client.query('events.list', { after: Number(number) - 1, limit: 1, types });
  const placed = entries.find(({ position }) => position === Number(number));
  const { data } = JSON.parse(placed?.text ?? '{}') as { data?: { job: string; task: number } };
  return data && { typed, job: data.job, tasks: String(data.task), step };
}

export async function findTargets(
  client: BerthClient,
  ids: readonly string[],
): Promise<{ targets: Target[]; unknown: string[] }> {
  const found = await Promise.all(
    ids.map((typed) => ownTarget(typed) ?? limitRequests(() => findTarget(client, typed))),
  );
  return { targets: found.flatMap((target) => target ?? []), unknown: ids.filter((_, at) => !found[at]) };
}

export function loginName(): string {
  try {
    return userInfo().username;
  } catch {
    return process.env.USER ?? String(process.getuid?.());
  }
}

/** Tools ask for the jobs of their Unix user, whose token may have any name. */
export async function ownersNamed(client: BerthClient, users: readonly string[]): Promise<string[]> {
  const own = [loginName(), process.env.USER, String(process.getuid?.())];
  const me = users.some((user) => own.includes(user)) && (await client.query('whoami', {})).actor;
  return [...new Set(users.map((user) => (me && own.includes(user) ? me : user)))];
}
