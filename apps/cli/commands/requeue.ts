import type { Command } from 'commander';
import { commands, counted } from '#contracts';
import { connect } from '../connect.js';
import { checkFlags, repeated, throwWithFlags } from '../flags.js';
import { examples } from '../help.js';
import { JOB_HELP, jobArgument } from '../jobs/job-argument.js';
import { print, printJson } from '../output/print.js';

export function register(program: Command): void {
  program
    .command('requeue')
    .summary("Stop a job's running tasks, and queue them again")
    .description(
      "Stop a job's running tasks, and queue them again under the same id. They spend no retry, however they exit.",
    )
    .argument('<job>', JOB_HELP, jobArgument)
    .option('--task <indexes>', 'only these tasks, such as 3 or 0-9,12 (repeatable)', repeated)
    .option('--json', 'print how many tasks will run again, as JSON')
    .addHelpText(
      'after',
      examples('berth requeue train', 'berth requeue $BERTH_JOB_ID --task $BERTH_TASK_INDEX'),
    )
    .action(async (typed: string, flags: { task?: string[]; json?: boolean }) => {
      const request = { tasks: flags.task?.join() };
      checkFlags(commands['job.requeue'].input.omit({ job: true }), request, { tasks: '--task' });
      const client = await connect();
      const job = await client.findJob(typed);
      const { tasks } = await client.command('job.requeue', { job, ...request }).catch(throwWithFlags);
      if (flags.json) await printJson({ job, tasks });
      else await print(`${job}: stopping ${counted(tasks, 'task')}, to run again.`);
    });
}
