// Anyone may cancel any job of their projects, so a slip could end a colleague's week of work.
import { createInterface } from 'node:readline';
import { isatty } from 'node:tty';
import type { BerthClient } from '#client';
import { BerthError, counted, formatList, type JobSummary } from '#contracts';
import { plain } from '../output/print.js';

type Owned = Pick<JobSummary, 'id' | 'owner'>;

/** Such as "j7-abcdef belongs to ann, and 12 jobs belong to bob". */
function tellOwners(jobs: readonly Owned[]): string {
  const byOwner = new Map<string, Owned[]>();
  for (const job of jobs) if (!byOwner.get(job.owner)?.push(job)) byOwner.set(job.owner, [job]);
  const clauses = [...byOwner].map(([owner, [first, ...rest]]) =>
    rest.length === 0
      ? `${first?.id} belongs to ${owner}`
      : `${counted(rest.length + 1, 'job')} belong to ${owner}`,
  );
  return formatList(clauses, 'and', 10);
}

/** The end of input, or Ctrl-C, is a no. */
async function agrees(question: string): Promise<boolean> {
  process.stderr.write(`berth: ${plain(question)} [y/N] `);
  const lines = createInterface({ input: process.stdin, terminal: false });
  const answer = await lines[Symbol.asyncIterator]().next();
  lines.close();
  if (answer.done) process.stderr.write('\n');
  return !answer.done && /^\s*y(es)?\s*$/i.test(answer.value);
}

/** Throws unless all the jobs are the caller's own, or the caller agrees. `outcome` is what a refusal means. */
export async function confirmOthersJobs(
  client: BerthClient,
  jobs: readonly Owned[],
  { question, outcome }: { question: string; outcome: string },
): Promise<void> {
  if (jobs.length === 0) return;
  const { actor } = await client.query('whoami', {});
  const others = jobs.filter(({ owner }) => owner !== actor);
  if (others.length === 0) return;
  const whose = tellOwners(others);
  if (!isatty(0) || !isatty(2))
    throw new BerthError('unconfirmed', `${outcome}: ${whose}. Add --yes to cancel other people's jobs`);
  if (!(await agrees(`${whose}. ${question}`))) throw new BerthError('unconfirmed', outcome);
}
