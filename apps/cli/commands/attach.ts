import type { Command } from 'commander';
import { connect } from '../connect.js';
import { examples } from '../help.js';
import { JOB_HELP, jobArgument } from '../jobs/job-argument.js';
import { reattach } from '../tunnels/reattach.js';

export function register(program: Command): void {
  program
    .command('attach')
    .summary("Return to a job's terminal")
    .description(
      'Return to a job that was run with --pty: show its recent output, take its terminal, and exit with its status. ' +
        'Type ~. at the start of a line to leave it running.',
    )
    .argument('<job>', JOB_HELP, jobArgument)
    .addHelpText('after', examples('berth attach $id'))
    .action(async (job: string) => {
      const client = await connect();
      process.exitCode = await reattach(client, await client.findJob(job));
    });
}
