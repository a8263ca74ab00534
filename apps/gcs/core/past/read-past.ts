import { reject, type Cluster, type Focus } from '#domain/cluster';
import { sees } from '../access/caller.js';
import type { Call } from '../call.js';

const IDS_AT_ONCE = 1000;

/** What never changes of a job. */
interface Identity {
  position: number;
  name?: string;
}

/** By id, of those of the jobs that the caller may see, live or ended. */
async function identitiesOf(call: Call, ids: readonly string[]): Promise<Map<string, Identity>> {
  const found = new Map<string, Identity>();
  if (ids.length === 0) return found;
  await call.read(({ jobs }) => {
    for (const job of ids.flatMap((id) => jobs.get(id) ?? []))
      if (sees(call.caller, job)) found.set(job.id, { position: job.position, name: job.spec.name });
  });
  const ended = ids.filter((id) => !found.has(id));
  for (let from = 0; from < ended.length; from += IDS_AT_ONCE) {
    const keys = ended.slice(from, from + IDS_AT_ONCE);
    const filter = { keys, projects: call.caller.projects, order: 'oldest', limit: keys.length } as const;
    for (const job of await call.term.readModel.jobs(filter)) found.set(job.id, job);
  }
  return found;
}

/** The excerpt, without the jobs that the caller may not see, and with the names of those that it may. */
export async function readPast(call: Call, position: number, focus: Focus): Promise<Cluster> {
  const jobs = await identitiesOf(call, focus.jobs ?? []);
  for (const [id, job] of jobs)
    if (job.position > position)
      reject('unknown-job', `${id} was not submitted until position ${job.position}`);
  const cluster = await call.term.past().excerptAt(position, { ...focus, jobs: [...jobs.keys()] });

  const standIns = new Set(Array.from(cluster.attempts.values(), ({ job }) => job));
  for (const job of cluster.jobs.values()) standIns.delete(job);
  const names = await identitiesOf(
    call,
    Array.from(standIns, ({ id }) => id),
  );
  for (const job of standIns) job.spec = { ...job.spec, name: names.get(job.id)?.name };
  return cluster;
}
