import type { Command } from 'commander';
import { hasEnded } from '#client';
import { BerthError, formatLost } from '#contracts';
import { connect } from '../connect.js';
import { jobIds } from '../flags.js';
import { examples } from '../help.js';
import { describeOutcome } from '../jobs/outcome.js';
import { report } from '../output/errors.js';
import { print } from '../output/print.js';

export function register(program: Command): void {
  program
    .command('cancel')
    .summary('Cancel jobs')
    .description('Cancel jobs. Running tasks get SIGTERM, and SIGKILL after their grace period.')
    .argument('<id...>', 'job ids', jobIds)
    .option('--force', 'kill them now, also if they are already being stopped')
    .addHelpText('after', examples('berth cancel $id', 'berth cancel --force $id && berth wait $id'))
    .action(async (ids: string[], { force }: { force?: boolean }) => {
      const client = await connect();
      for (const job of ids) {
        try {
          await client.command('job.cancel', { job, force });
          const found = await client.query('job.get', { job });
          if (found.lost) await print(`${job} is being cancelled, but ${formatLost(found.lost)}`);
          else if (!hasEnded(found)) await print(`${job} is stopping`);
          else if (found.state === 'CANCELLED') await print(describeOutcome(found));
          else await print(`${job} had already ${found.state.toLowerCase()}`);
        } catch (error) {
          // One wrong id must not leave the other jobs running.
          if (!(error instanceof BerthError) || error.retryable) throw error;
          report(error);
        }
      }
    });
}
