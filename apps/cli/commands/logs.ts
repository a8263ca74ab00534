import type { Command } from 'commander';
import { BerthError } from '#contracts';
import { connect } from '../connect.js';
import { count, jobId } from '../flags.js';
import { examples } from '../help.js';
import { printLogs } from '../jobs/print-logs.js';

export function register(program: Command): void {
  program
    .command('logs')
    .summary("Print a job's output")
    .description("Print a job's output: its standard output to ours, and its standard error to ours.")
    .argument('<id>', 'a job id', jobId)
    .option('-f, --follow', 'keep printing until the job ends')
    .option('--task <index>', 'only this task, counted from 0', count)
    .option('--prefix', "start each line with its task's index (default: for several tasks on a terminal)")
    .option('--no-prefix', 'never do that')
    .addHelpText('after', examples('berth logs --follow $id', 'berth logs --task 17 $id > frame-17.log'))
    .action(
      async (
        job: string,
        { follow, task, prefix }: { follow?: boolean; task?: number; prefix?: boolean },
      ) => {
        const client = await connect();
        const { total } = (await client.query('job.get', { job })).tasks;
        if (task !== undefined && task >= total)
          throw new BerthError('invalid', `--task: the last task of ${job} is ${total - 1}`);
        await printLogs(client.logs(job, { follow, task }), {
          interleaved: total > 1 && task === undefined,
          prefix,
        });
      },
    );
}
