import type { Command } from 'commander';
import { connect } from '../connect.js';
import { examples } from '../help.js';
import { describeDestination, destination } from '../login/destination.js';
import { describeCaller } from '../output/format.js';
import { note, print, printJson } from '../output/print.js';

export function register(program: Command): void {
  program
    .command('whoami')
    .description("Show your token's name and role, which cluster your commands go to, and why")
    .option('--json', 'print JSON')
    .addHelpText(
      'after',
      examples('berth whoami', 'BERTH_URL=https://berth.example.com BERTH_TOKEN_FILE=token berth whoami'),
    )
    .action(async (flags: { json?: boolean }) => {
      const to = destination();
      // First, since it is most needed when the cluster refuses or does not answer.
      if (!flags.json) note(`commands go to ${describeDestination(to)}`);
      const client = await connect();
      const caller = await client.query('whoami', {});
      if (flags.json) await printJson({ ...caller, url: client.url, chosenBy: to.chosenBy });
      else await print(describeCaller(caller));
    });
}
