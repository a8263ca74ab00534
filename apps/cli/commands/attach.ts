import type { Command } from 'commander';
import { connect } from '../connect.js';
import { jobId } from '../flags.js';
import { examples } from '../help.js';
import { reattach } from '../tunnels/reattach.js';

export function register(program: Command): void {
  program
    .command('attach')
    .summary("Return to a job's terminal")
    .description(
      'Return to a job that was run with --pty: show its recent output, take its terminal, and exit with its code. ' +
        'Type ~. at the start of a line to leave it running.',
    )
    .argument('<id>', 'a job id', jobId)
    .addHelpText('after', examples('berth attach $id'))
    .action(async (job: string) => {
      process.exitCode = await reattach(await connect(), job);
    });
}
