import { Option, type Command } from 'commander';
import { addUsageFlags } from '../audit/usage-flags.js';
import { examples } from '../help.js';

export function register(program: Command): void {
  addUsageFlags(program.command('usage'))
    .description('Total the cores, memory and GPUs that your projects held, and the CPU time that they used')
    .addOption(new Option('--mine', 'only what you submitted').conflicts('owner'))
    .option('--json', 'print a JSON array')
    .addHelpText(
      'after',
      examples(
        'berth usage --by project,owner --from 2026-03-01 --to 2026-04-01',
        'berth usage --mine --by name --from "7d ago"',
        'berth usage --by month,gpu --csv',
      ),
    )
    .action(async (flags) => (await import('../audit/usage.js')).usage(flags, { isAudit: false }));
}
