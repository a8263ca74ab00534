import type { Command } from 'commander';
import { BerthError } from '#contracts';
import { connect } from '../connect.js';
import { count } from '../flags.js';
import { examples } from '../help.js';
import { JOB_HELP, jobArgument } from '../jobs/job-argument.js';
import { fetchResults, type FetchFlags } from '../workdir/fetch-results.js';

export function register(program: Command): void {
  program
    .command('fetch')
    .summary("Bring back a job's results")
    .description(
      'Download the files that a job made or changed in its shipped folder. They keep their relative paths, and each ' +
        'task of an array or gang gets a folder named after its index. The exit status is 0 only if you have all the ' +
        'results and no more can come.',
    )
    .argument('<job>', JOB_HELP, jobArgument)
    .option('--into <dir>', 'the folder to put them in', '.')
    .option('--task <index>', 'only this task, with no folder for its index', count)
    .option('--force', 'replace files that differ, which otherwise refuse the whole fetch')
    .option('--list', 'only print their sizes and names')
    .addHelpText('after', examples('berth fetch $id', 'berth fetch --task 17 --into best $id'))
    .action(async (job: string, flags: FetchFlags) => {
      if (flags.into === '') throw new BerthError('invalid', '--into: is empty');
      const client = await connect();
      process.exitCode = await fetchResults(client, await client.findJob(job), flags);
    });
}
