import type { Command } from 'commander';
import { hasEnded, type BerthClient } from '#client';
import { BerthError, counted, type JobDetail, type JobSummary } from '#contracts';
import { connect } from '../connect.js';
import { count } from '../flags.js';
import { examples } from '../help.js';
import { JOB_HELP, jobArgument } from '../jobs/job-argument.js';
import { describeLoss } from '../jobs/outcome.js';
import { printLogs } from '../jobs/print-logs.js';
import { checkTask } from '../jobs/task-flag.js';
import { note } from '../output/print.js';

interface LogsFlags {
  follow?: boolean;
  task?: number;
  attempt?: number;
  tail?: number;
  timestamps?: boolean;
  prefix?: boolean;
}

/** Reading the attempts of a larger job takes longer than its logs are worth, unless output is known to be lost. */
const MAX_SEARCHED_TASKS = 1000;

/** Says what never reached the cluster. No jump in offsets shows that at the end of a stream. */
async function tellLosses(client: BerthClient, id: string, flags: LogsFlags): Promise<void> {
  const { tasks, delivery } = await client.query('job.get', { job: id });
  if (tasks.total > MAX_SEARCHED_TASKS && !delivery?.lostOutputBytes) return;
  for await (const attempt of client.endedAttempts(id)) {
    const { task, number, node, reason, lostOutputBytes, outputBytes } = attempt;
    if (task !== (flags.task ?? task) || number !== (flags.attempt ?? number)) continue;
    if (lostOutputBytes) note(describeLoss(attempt));
    else if (reason === 'NODE_LOST' && outputBytes === undefined)
      note(
        `attempt ${number} of task ${task} was lost with ${node}, so the end of its output may be missing`,
      );
  }
}

function checkChoice(job: JobDetail, { task, attempt }: LogsFlags): void {
  checkTask(job, task);
  if (attempt === 0) throw new BerthError('invalid', '--attempt: attempts are counted from 1');
}

async function checkAttempt(
  client: BerthClient,
  job: JobSummary,
  { task, attempt = 0, follow }: LogsFlags,
): Promise<void> {
  if (attempt < 2 || job.tasks.total > MAX_SEARCHED_TASKS || (follow && !hasEnded(job))) return;
  let last = 0;
  const takeIn = (one: { task: number; number: number }): void => {
    if (one.task === (task ?? one.task)) last = Math.max(last, one.number);
  };
  (await client.query('job.attempts', { job: job.id, limit: MAX_SEARCHED_TASKS })).live.forEach(takeIn);
  for await (const ended of client.endedAttempts(job.id)) takeIn(ended);
  const whose = task === undefined ? job.id : `task ${task} of ${job.id}`;
  if (attempt > last)
    throw new BerthError('invalid', `--attempt: ${whose} has had ${counted(last, 'attempt')}`);
}

export function register(program: Command): void {
  program
    .command('logs')
    .summary("Print a job's output")
    .description(
      "Print a job's standard output to standard output, and its standard error to standard error. If any output is missing, a remark says so.",
    )
    .argument('<job>', JOB_HELP, jobArgument)
    .option('-f, --follow', 'keep printing until the job ends')
    .option('--task <index>', 'only the task with this index', count)
    .option('--attempt <number>', 'only this attempt of each task, counted from 1', count)
    .option('-n, --tail <lines>', 'start with the last so many lines', count)
    .option('-t, --timestamps', 'start each line with the time that it was written, in UTC')
    .option('--prefix', "start each line with its task's index (default: for several tasks on a terminal)")
    .option('--no-prefix', 'never do that')
    .addHelpText(
      'after',
      examples('berth logs --follow --tail 20 $id', 'berth logs --task 17 --attempt 2 $id > frame-17.log'),
    )
    .action(async (typed: string, flags: LogsFlags) => {
      const client = await connect();
      const id = await client.findJob(typed);
      const job = await client.query('job.get', { job: id });
      checkChoice(job, flags);
      await checkAttempt(client, job, flags);
      await printLogs(client, job, flags);
      await tellLosses(client, id, flags);
    });
}
