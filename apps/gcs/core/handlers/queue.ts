import { LIMITS, type Checked, type JobSpec, type QueueEntry, type Result } from '#contracts';
import { queueEntriesOf, queueTermsOf, type Cluster, type Job } from '#domain/cluster';
import { sees, type Caller } from '../access/caller.js';
import type { Handlers } from '../call.js';

/** Writing each entry out to count its bytes would double the cost of a page. These are the most that its parts take. */
const BYTES = { entry: 130, running: 150, character: 6 };
/** Keeping longer ones would double what large selectors take of memory. */
const CACHED_LENGTH = 300;

/** An update gives a job another spec. */
const termKeys = new WeakMap<Job, { spec: JobSpec; key: string }>();

function keyOfTerms(job: Job): string {
  const known = termKeys.get(job);
  if (known?.spec === job.spec) return known.key;
  const key = JSON.stringify(queueTermsOf(job));
  if (key.length <= CACHED_LENGTH) termKeys.set(job, { spec: job.spec, key });
  return key;
}

function bytesOf({ name = '', waiting = '', running = [] }: QueueEntry): number {
  const ofName = name.length * (/^[\w .-]*$/.test(name) ? 1 : BYTES.character);
  return running.reduce(
    (sum, { node }) => sum + BYTES.running + node.length,
    BYTES.entry + ofName + waiting.length,
  );
}

/** A page starts at a job's position and an index of its tasks. */
function pageOfQueue({ jobs }: Cluster, caller: Caller, filter: Checked<'queue.list'>): Result<'queue.list'> {
  const [position = 0, task = 0] = filter.after?.split('.').map(Number) ?? [];
  const ids = filter.jobs && new Set(filter.jobs);
  const page: Result<'queue.list'> = { jobs: [], terms: [] };
  const places = new Map<string, number>();
  let bytes = 0;
  for (const job of jobs.values()) {
    if (job.position < position || !sees(caller, job) || ids?.has(job.id) === false) continue;
    if (job.owner !== (filter.owner ?? job.owner) || job.id !== (caller.job ?? job.id)) continue;
    const key = keyOfTerms(job);
    const place = places.get(key) ?? places.size;
    if (place === places.size) bytes += Buffer.byteLength(key);
    let from = job.position === position ? task : 0;
    for (const entry of queueEntriesOf(job, place, from)) {
      bytes += bytesOf(entry);
      if (bytes > LIMITS.packetBodyBytes && page.jobs.length > 0)
        return { ...page, next: `${job.position}.${from}` };
      if (place === places.size) places.set(key, page.terms.push(queueTermsOf(job)) - 1);
      page.jobs.push(entry);
      from = (entry.running?.at(-1)?.task ?? 0) + 1;
    }
  }
  return page;
}

export const queueHandlers: Handlers<'queue.list'> = {
  'queue.list': (filter, call) => call.read((cluster) => pageOfQueue(cluster, call.caller, filter)),
};
