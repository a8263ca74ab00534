import { summarizeJob, unknownJob } from '#domain/cluster';
import type { Handlers } from '../call.js';
import { fitPage } from '../paging.js';
import { liveJob } from './jobs.js';

export const describeHandlers: Handlers<'job.describe'> = {
  async 'job.describe'({ jobs: ids }, call) {
    const live = await call.readAt({ jobs: ids }, (cluster) =>
      ids.flatMap((id) => liveJob(call, cluster, id) ?? []).map(summarizeJob),
    );
    const found = new Map(live.map((job) => [job.id, job]));
    const keys = ids.filter((id) => !found.has(id));
    const filter = { keys, projects: call.caller.projects, order: 'oldest', limit: keys.length } as const;
    for (const job of keys.length > 0 ? await call.term.readModel.jobs(filter) : []) found.set(job.id, job);
    return {
      jobs: fitPage(ids.map((id) => found.get(id) ?? unknownJob(id))),
    };
  },
};
