import type { Command } from 'commander';
import type { BerthClient } from '#client';
import { BerthError, commands, counted, isWholeJobId, type Input, type Result } from '#contracts';
import { connect } from '../connect.js';
import { checkFlags, repeated, wholeNumber, throwWithFlags } from '../flags.js';
import { examples } from '../help.js';
import { JOB_HELP, jobArguments } from '../jobs/job-argument.js';
import {
  addResourceFlags,
  RESOURCE_FLAG_NAMES,
  resourceFieldsOf,
  type ResourceFlags,
} from '../jobs/resource-flags.js';
import { note, print, printJson } from '../output/print.js';

interface RetryFlags extends ResourceFlags {
  task?: string[];
  timeout?: string;
  priority?: number;
  downstream: boolean;
  stdin: boolean;
  json?: boolean;
}

function* storyOf({ retries, downstream, notices }: Result<'job.retry'>): Generator<string> {
  for (const { job, retryOf, tasks, indexes } of retries) {
    const what = indexes === undefined ? retryOf : `${counted(tasks, 'task')} of ${retryOf} (${indexes})`;
    yield `${job} runs ${what} again`;
  }
  if (downstream.length > 0) yield `${counted(downstream.length, 'job')} downstream will run again too`;
  yield* notices;
}

/** A job shares its name with its retries, and here the original stands for them all. */
async function findOriginalOrJob(client: BerthClient, reference: string): Promise<string> {
  try {
    return await client.findJob(reference);
  } catch (error) {
    if (!(error instanceof BerthError && error.code === 'ambiguous-job')) throw error;
    const { jobs, more } = await client.query('job.find', { reference });
    const candidates = await client.describeJobs(jobs.map(({ id }) => id));
    const [original, other] = new Set(candidates.map(({ id, retryOf }) => retryOf?.original ?? id));
    if (more || original === undefined || other !== undefined) throw error;
    return original;
  }
}

/** Anyone in a project can give a job any name, and its command would run under the caller's account. */
async function refuseOthersJobs(client: BerthClient, foundByName: string[]): Promise<void> {
  if (foundByName.length === 0) return;
  const { actor, account } = await client.query('whoami', {});
  if (account === undefined) return;
  const jobs = await client.describeJobs(foundByName);
  const other = jobs.find((job) => job.owner !== actor || job.account !== account);
  if (other)
    throw new BerthError(
      'unconfirmed',
      `${other.owner} submitted ${other.id} without your account ${account}; to run its command under that account, give its whole id`,
    );
}

async function retry(typed: string[], flags: RetryFlags): Promise<void> {
  const { task, timeout, priority, downstream, stdin } = flags;
  const terms = { ...resourceFieldsOf(flags), tasks: task?.join(), timeout, priority, downstream, stdin };
  const input: Input<'job.retry'> = { job: typed.map(() => 'j'), ...terms };
  // Names are not ids yet, so only their number is checked.
  checkFlags(commands['job.retry'].input, input, { ...RESOURCE_FLAG_NAMES, tasks: '--task', job: 'jobs' });
  const client = await connect();
  const job: string[] = [];
  for (const reference of typed) job.push(await findOriginalOrJob(client, reference));
  await refuseOthersJobs(
    client,
    job.filter((_, at) => !isWholeJobId(typed[at] ?? '')),
  );
  const result = await client.command('job.retry', { ...input, job }).catch(throwWithFlags);
  if (flags.json) return printJson(result);
  for (const line of storyOf(result)) note(line);
  await print([...result.retries.map((it) => it.job), ...result.downstream].join('\n'));
}

export function register(program: Command): void {
  const command = program
    .command('retry')
    .summary("Run a job's failed and cancelled tasks again")
    .description(
      "Run a job's failed and cancelled tasks again under their own indexes, as a new job. Jobs that were cancelled " +
        'because they depend on those tasks run again too. The command prints the new ids, one on each line. New ' +
        'resources, timeout and priority apply only to the jobs that you name.',
    )
    .argument('<job...>', JOB_HELP, jobArguments)
    .option('--task <indexes>', 'only among these tasks, such as 7 or 3,10-19 (repeatable)', repeated);
  addResourceFlags(command)
    .option('--timeout <duration>', 'such as 90s or 1h30m, or 0 for none')
    .option('--priority <n>', 'higher goes first, within the project', wholeNumber)
    .option('--no-downstream', 'leave the jobs that depend on it cancelled')
    .option('-n, --no-stdin', 'run a job that was given data on standard input with an empty one')
    .option('--json', 'print the new jobs as a JSON object')
    .addHelpText(
      'after',
      examples(
        'berth wait $(berth retry $id)',
        'berth retry --memory 32Gi --timeout 4h $id',
        'berth retry --task 3,17 $id',
      ),
    )
    .action(retry);
}
