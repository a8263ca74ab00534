import type { BerthClient } from '#client';
import { formatBytes, type JobDetail } from '#contracts';
import { counted } from '../output/format.js';
import { note } from '../output/print.js';

/** Says what an ended job has left to fetch, and where the rest stays. Gives false if any of it is lost. */
export async function reportResults(_client: BerthClient, job: JobDetail): Promise<boolean> {
  const { resultFiles, resultBytes = 0, keptTasks, lostResultTasks } = job.delivery ?? {};
  if (resultFiles)
    note(
      `${counted(resultFiles, 'file')} (${formatBytes(resultBytes)}) to bring back: berth fetch ${job.id}`,
    );
  if (keptTasks || lostResultTasks) note(`some results are not stored: berth fetch --list ${job.id}`);
  return !lostResultTasks;
}
