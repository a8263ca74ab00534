import type { Command } from 'commander';
import { examples } from '../help.js';
import { print } from '../output/print.js';

export function register(program: Command): void {
  program
    .command('down')
    .description('Stop the local cluster and its tasks, and keep its data')
    .addHelpText('after', examples('berth down', 'BERTH_DIR=/data/berth berth down'))
    .action(async () => {
      const { ClusterFolder, down, isUp } = await import('#local-cluster');
      const folder = new ClusterFolder();
      const wasUp = isUp(folder);
      await down(folder);
      await print(
        wasUp ? `Berth is down. Its data stays in ${folder.path}.` : `No cluster is up in ${folder.path}.`,
      );
    });
}
