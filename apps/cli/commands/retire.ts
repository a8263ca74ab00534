import type { Command } from 'commander';
import { connect } from '../connect.js';
import { examples } from '../help.js';
import { print } from '../output/print.js';

export function register(program: Command): void {
  program
    .command('retire')
    .summary('Take a node out of the cluster for good')
    .description(
      'Take a dead node, or a drained and empty one, out of the cluster. This cannot be undone. You declare that nothing runs on the machine, so the tasks that a dead node lost run again at once.',
    )
    .argument('<node>', "the node's name")
    .addHelpText('after', examples('berth drain gpu-7 && berth retire gpu-7'))
    .action(async (node: string) => {
      await (await connect()).command('node.retire', { node });
      await print(`${node} is retired`);
    });
}
