import type { RelatedJob } from '#contracts';
import { jobStateOf } from '#domain/cluster';
import { sees } from '../access/caller.js';
import type { Call } from '../call.js';

/** Those of the jobs that the caller may see. */
export async function relatedJobs(call: Call, references: string[]): Promise<RelatedJob[]> {
  const ids = [...new Set(references)];
  if (ids.length === 0) return [];
  const live = await call.readAt({ jobs: ids }, (cluster) =>
    ids
      .flatMap((id) => cluster.jobs.get(id) ?? [])
      .filter((job) => sees(call.caller, job))
      .map((job) => ({ id: job.id, name: job.spec.name, state: jobStateOf(job) })),
  );
  const { projects } = call.caller;
  const keys = ids.filter((id) => !live.some((job) => job.id === id));
  const ended = await call.term.readModel.jobs({ keys, projects, order: 'oldest', limit: ids.length });
  return [...ended.map(({ id, name, state }) => ({ id, name, state })), ...live];
}
