import type { Command } from 'commander';
import { connect } from '../connect.js';
import { dashboardLink } from '../dashboard-link.js';
import { examples } from '../help.js';
import { print, printJson } from '../output/print.js';

export function register(program: Command): void {
  program
    .command('dashboard')
    .description('Print a link that signs you in to the dashboard, good for an hour')
    .option('--json', 'print JSON')
    .addHelpText('after', examples('berth dashboard', 'xdg-open "$(berth dashboard)"'))
    .action(async ({ json }: { json?: boolean }) => {
      const url = await dashboardLink(await connect());
      await (json ? printJson({ url }) : print(url));
    });
}
