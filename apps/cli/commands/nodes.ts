import type { Command } from 'commander';
import { BerthError, describeAbilities, type NodeDetail } from '#contracts';
import { connect } from '../connect.js';
import { examples } from '../help.js';
import { printListing } from '../output/listing.js';
import { nodeColumns as columns } from '../output/node-columns.js';
import { plain, print, printJson } from '../output/print.js';
import { printTable } from '../output/table.js';

async function printDetail(node: NodeDetail): Promise<void> {
  await printTable([node], columns);
  await print('');
  for (const [label, value] of Object.entries({ Address: node.address, ...describeAbilities(node) }))
    if (value) await print(`${label.padEnd(16)}${plain(value)}`);
}

export function register(program: Command): void {
  program
    .command('nodes')
    .description('List the nodes, with their resources and how much of each is reserved')
    .argument('[node]', 'show only this one, and whether it runs images and allows accounts')
    .option('--draining', 'only draining nodes')
    .option('--json', 'print a JSON array, or an object for one node')
    .addHelpText('after', examples('berth nodes', 'berth nodes gpu-7', 'berth nodes --draining --json'))
    .action(async (name: string | undefined, { draining, json }: { draining?: boolean; json?: boolean }) => {
      if (name !== undefined && draining)
        throw new BerthError('invalid', "--draining: is for the list; leave out the node's name");
      const client = await connect();
      if (name !== undefined) {
        const node = await client.query('node.get', { node: name });
        return json ? printJson(node) : printDetail(node);
      }
      const nodes = client.nodes({ draining, limit: 1000 });
      await printListing(nodes, { json, columns, whenEmpty: draining ? 'no node is draining' : 'no nodes' });
    });
}
