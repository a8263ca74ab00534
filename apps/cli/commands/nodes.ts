import type { Command } from 'commander';
import { connect } from '../connect.js';
import { examples } from '../help.js';
import { printListing } from '../output/listing.js';
import { nodeColumns as columns } from '../output/node-columns.js';

export function register(program: Command): void {
  program
    .command('nodes')
    .description('List nodes, with what is reserved of what they have')
    .option('--draining', 'only draining nodes')
    .option('--json', 'print a JSON array')
    .addHelpText('after', examples('berth nodes', 'berth nodes --draining --json'))
    .action(async ({ draining, json }: { draining?: boolean; json?: boolean }) => {
      const nodes = (await connect()).nodes({ draining, limit: 1000 });
      await printListing(nodes, { json, columns, whenEmpty: draining ? 'no node is draining' : 'no nodes' });
    });
}
