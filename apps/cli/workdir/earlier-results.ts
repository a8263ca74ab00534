import { listResults, type BerthClient, type TaskResults } from '#client';
import type { JobDetail } from '#contracts';

/** What the same tasks left in the jobs that this one retries, newest first. */
export async function* earlierResults(
  client: BerthClient,
  job: JobDetail,
  tasks: TaskResults[],
): AsyncGenerator<[JobDetail, TaskResults[]]> {
  const indexes = new Set(tasks.map(({ task }) => task));
  for (let earlier = job; earlier.spec.retryOf;) {
    earlier = await client.query('job.get', { job: earlier.spec.retryOf.job });
    yield [earlier, (await listResults(client, earlier.id)).filter(({ task }) => indexes.has(task))];
  }
}
