import type { Command } from 'commander';
import { connect } from '../connect.js';
import { examples } from '../help.js';
import { print, printJson } from '../output/print.js';

export function register(program: Command): void {
  program
    .command('whoami')
    .description('Show who your token speaks for')
    .option('--json', 'print JSON')
    .addHelpText('after', examples('BERTH_URL=https://berth.example.com BERTH_TOKEN_FILE=token berth whoami'))
    .action(async (flags: { json?: boolean }) => {
      const me = await (await connect()).query('whoami', {});
      if (flags.json) return printJson(me);
      await print(`${me.actor} (${me.role}${me.projects ? ` in ${me.projects.join(', ')}` : ''})`);
    });
}
