import { LIMITS, type Checked, type Result } from '#contracts';
import { queueEntriesOf, type Cluster } from '#domain/cluster';
import { sees, type Caller } from '../access/caller.js';
import type { Handlers } from '../call.js';

/** A page starts at a job's position and an index of its tasks. */
function pageOfQueue({ jobs }: Cluster, caller: Caller, filter: Checked<'queue.list'>): Result<'queue.list'> {
  const [position = 0, task = 0] = filter.after?.split('.').map(Number) ?? [];
  const ids = filter.jobs && new Set(filter.jobs);
  const page: Result<'queue.list'> = { jobs: [] };
  let bytes = 0;
  for (const job of jobs.values()) {
    if (job.position < position || !sees(caller, job) || ids?.has(job.id) === false) continue;
    if (job.owner !== (filter.owner ?? job.owner) || job.id !== (caller.job ?? job.id)) continue;
    let from = job.position === position ? task : 0;
    for (const entry of queueEntriesOf(job, from)) {
      bytes += Buffer.byteLength(JSON.stringify(entry));
      if (bytes > LIMITS.pageBytes && page.jobs.length > 0)
        return { ...page, next: `${job.position}.${from}` };
      page.jobs.push(entry);
      from = (entry.running?.at(-1)?.task ?? 0) + 1;
    }
  }
  return page;
}

export const queueHandlers: Handlers<'queue.list'> = {
  'queue.list': (filter, call) => call.read((cluster) => pageOfQueue(cluster, call.caller, filter)),
};
