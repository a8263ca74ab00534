import type { Command } from 'commander';
import { examples } from '../help.js';
import { changeJobs, describeHold, describeRelease } from '../jobs/changes.js';
import { JOB_HELP, jobArguments } from '../jobs/job-argument.js';

/** Both `hold` and `release`. */
export function register(program: Command): void {
  const add = (name: 'hold' | 'release', describe: typeof describeHold): Command =>
    program
      .command(name)
      .argument('<job...>', JOB_HELP, jobArguments)
      .option('--json', 'print the jobs as a JSON array')
      .action((jobs: string[], { json }: { json?: boolean }) =>
        changeJobs(jobs, json, { send: (client, job) => client.command(`job.${name}`, { job }), describe }),
      );
  add('hold', describeHold)
    .summary("Start no more of a job's tasks")
    .description('Start no more tasks of these jobs until they are released. Running tasks go on.')
    .addHelpText('after', examples('berth hold sweep', 'berth hold $id && berth update $id --memory 8Gi'));
  add('release', describeRelease)
    .summary('Let a held job start tasks again')
    .description('Let held jobs start tasks again. They have kept their places in the queue.')
    .addHelpText('after', examples('berth release sweep', 'berth release $(berth run --hold -d -- make)'));
}
