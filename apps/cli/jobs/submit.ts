import type { BerthClient } from '#client';
import type { JobInput } from '#contracts';
import { note } from '../output/print.js';

/** Gives the job's id, having told the user whatever the cluster has to say about it. */
export async function submit(client: BerthClient, input: JobInput): Promise<string> {
  const { job, notice } = await client.command('job.submit', input);
  if (notice) note(`${job}: ${notice}`);
  return job;
}
