import { requestCancel } from '#domain/cluster';
import type { Handlers } from '../call.js';
import { liveJob } from './jobs.js';

export const cancelJobsHandlers: Handlers<'jobs.cancel'> = {
  'jobs.cancel': ({ jobs: ids, ...terms }, call) =>
    call.decide(function* (context) {
      const { cluster } = context;
      // A job is newer than all that it depends on, so none of these is set free by the end of another.
      const jobs = [...new Set(ids)]
        .flatMap((id) => liveJob(call, cluster, id) ?? [])
        .sort((a, b) => b.position - a.position);
      for (const job of jobs) if (cluster.jobs.has(job.id)) yield* requestCancel(context, job, terms);
      return {
        jobs: jobs.map(({ id, lost }) => ({ id, stopping: cluster.jobs.has(id), lost: lost || undefined })),
      };
    }),
};
