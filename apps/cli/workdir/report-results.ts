import { listResults, type BerthClient, type TaskResults } from '#client';
import { counted, formatBytes, isIndexed, type JobDetail } from '#contracts';
import { formatTime } from '../output/format.js';
import { note, plain } from '../output/print.js';

const MAX_TASKS_NAMED = 5;

export const describeFiles = (files: number, bytes: number): string =>
  `${counted(files, 'file')} (${formatBytes(bytes)})`;

export const isMissing = ({ kept, lost }: TaskResults): boolean => kept !== undefined || lost !== undefined;

export function describeMissing(job: JobDetail, { task, stored, kept, lost = '' }: TaskResults): string {
  const subject = `the results of ${isIndexed(job.spec) ? `task ${task}` : job.id}`;
  const earlier = stored?.files ? `; those of attempt ${stored.number} are stored` : '';
  if (!kept) return plain(`${subject} are lost: ${lost}${earlier}`);
  const until = formatTime(kept.untilMs);
  const stay = kept.untilMs > Date.now() ? 'stay' : 'stayed';
  return plain(
    `${subject} are not stored (${kept.cause}), and ${stay} on ${kept.node} in ${kept.path} until ${until}${earlier}`,
  );
}

/** Says what an ended job has left to fetch, and where the rest stays. Gives false if any of it is lost. */
export async function reportResults(client: BerthClient, job: JobDetail): Promise<boolean> {
  const { resultFiles, resultBytes = 0, keptTasks, lostResultTasks } = job.delivery ?? {};
  if (resultFiles) note(`${describeFiles(resultFiles, resultBytes)} to bring back: berth fetch ${job.id}`);
  if (keptTasks || lostResultTasks) {
    const missing = (await listResults(client, job.id)).filter(isMissing);
    for (const each of missing.slice(0, MAX_TASKS_NAMED)) note(describeMissing(job, each));
    if (missing.length > MAX_TASKS_NAMED)
      note(
        `and likewise for ${counted(missing.length - MAX_TASKS_NAMED, 'more task')}: berth fetch --list ${job.id}`,
      );
  } else if (!resultFiles && job.spec.collect?.length && job.state === 'SUCCEEDED')
    note(plain(`no new or changed file matched --collect ${job.spec.collect.join(' ')}`));
  return !lostResultTasks;
}
