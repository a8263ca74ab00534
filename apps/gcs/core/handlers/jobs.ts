import type { JobDetail } from '#contracts';
import {
  type Cluster,
  type Job,
  referencesOf,
  submitJob,
  summarizeAttempt,
  summarizeJob,
  unknownJob,
} from '#domain/cluster';
import { sees } from '../access/caller.js';
import type { Call, Handlers } from '../call.js';
import { TaskRecords } from '../ledger/task-records.js';
import { first, fitPage, pageOf } from '../paging.js';
import { withBeneficiaries } from './beneficiaries.js';
import { noticeOnJob } from './notices.js';
import { parentsOf } from './parents.js';
import { checkJob, projectOfJob } from './validation.js';

/** Another project's job looks like one that does not exist. */
export function liveJob({ caller }: Call, { jobs }: Cluster, id: string): Job | undefined {
  const job = jobs.get(id);
  return job && sees(caller, job) ? job : undefined;
}

/** Ask only after a turn has shown that the job is not live: by then its record is committed. */
export async function endedJob({ term, caller }: Call, id: string): Promise<JobDetail> {
  return (await term.readModel.job(id, caller.projects)) ?? unknownJob(id);
}

export const jobHandlers: Handlers<'job.submit' | 'job.get' | 'job.attempts'> = {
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
    const live = await call.readWhen(
      `job ${id}`,
      waitMs,
      hasEnded,
      (cluster) => {
        const job = liveJob(call, cluster, id);
        return job && { ...summarizeJob(job), spec: job.spec };
      },
      { jobs: [id] },
    );
    return live ?? endedJob(call, id);
  },

  async 'job.attempts'({ job: id, task, after, limit }, call) {
    const live = await call.readAt({ jobs: [id] }, (cluster) => {
      const job = liveJob(call, cluster, id);
      return (
        job &&
        first(job.attempts, limit, ({ placed }) => placed.task === (task ?? placed.task)).map(
          summarizeAttempt,
        )
      );
    });
    if (!live) await endedJob(call, id);
    const { readModel, ports } = call.term;
    const before = call.position + 1;
    const ended = await (task === undefined
      ? readModel.attempts({ key: id, after, before, order: 'oldest', limit: limit + 1 })
      : new TaskRecords(ports.store, id, before).attemptsOf(task, limit, after));
    const { items, next } = pageOf(await withBeneficiaries(call, ended), limit, ({ position }) => position);
    const running = await withBeneficiaries(call, live ?? []);
    // Two lists share the message.
    return { live: fitPage(running, (attempt) => 2 * JSON.stringify(attempt).length), ended: items, next };
  },
};
