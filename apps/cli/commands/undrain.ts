import type { Command } from 'commander';
import { connect } from '../connect.js';
import { examples } from '../help.js';
import { formatDue } from '../output/format.js';
import { print } from '../output/print.js';

export function register(program: Command): void {
  program
    .command('undrain')
    .summary('Let a node take work again')
    .description(
      'Let a node take work again: lift its drain and its quarantine, and call off its maintenance.',
    )
    .argument('<node>', "the node's name")
    .addHelpText('after', examples('berth undrain gpu-7'))
    .action(async (node: string) => {
      const client = await connect();
      const { maintenance } = await client.query('node.get', { node });
      await client.command('node.undrain', { node });
      await print(`${node} is undrained`);
      if (maintenance) await print(`Its maintenance at ${formatDue(maintenance.atMs)} is called off`);
    });
}
