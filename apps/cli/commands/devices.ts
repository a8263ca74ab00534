import type { Command } from 'commander';
import { examples } from '../help.js';

export function register(program: Command): void {
  program
    .command('devices')
    .description('Try the device allocator without a cluster')
    .command('allocate')
    .description(
      'Allocate the claims of each case in a file, and print {name, verdict, results, ms} for each',
    )
    .argument(
      '<file>',
      'JSON Lines of {name, node, classes, slices, allocated, claims}, or - for standard input',
    )
    .option('--timeout <duration>', 'give up on a case after this long; 0 never does', '10s')
    .addHelpText('after', examples('berth devices allocate examples/devices/cases.jsonl'))
    .action(async (file: string, flags: { timeout: string }) => {
      const [{ z }, { durationMs, parse }, { allocateCases }] = await Promise.all([
        import('zod'),
        import('#contracts'),
        import('../devices/allocate-cases.js'),
      ]);
      await allocateCases(file, parse(z.object({ timeout: durationMs }), flags).timeout);
    });
}
