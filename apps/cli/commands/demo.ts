import type { Command } from 'commander';
import { examples } from '../help.js';

export function register(program: Command): void {
  program
    .command('demo')
    .description('Show what Berth does in about a minute, on a local cluster with stand-in GPUs')
    .addHelpText('after', examples('berth demo', 'BERTH_DIR=/tmp/berth-demo berth demo'))
    .action(async () => (await import('../demo/demo.js')).runDemo());
}
