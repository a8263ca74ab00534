import type { BerthClient } from '#client';
import type { JobInput } from '#contracts';
import { throwWithFlags } from '../flags.js';
import { note } from '../output/print.js';

/** Gives the job's id, having told the user whatever the cluster has to say about it. */
export async function submit(client: BerthClient, input: JobInput): Promise<string> {
  const { job, notice } = await client.command('job.submit', input).catch(throwWithFlags);
  if (notice) note(`${job}: ${notice}`);
  return job;
}
