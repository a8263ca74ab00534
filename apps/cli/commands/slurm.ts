import { delimiter, resolve } from 'node:path';
import type { Command } from 'commander';
import { formatCommand, formatList } from '#contracts';
import { examples } from '../help.js';
import { print, printJson } from '../output/print.js';

export function register(program: Command): void {
  program
    .command('slurm')
    .summary("Run Slurm's scripts and tools unchanged")
    .description("Run Slurm's scripts and tools unchanged, through commands of the same names.")
    .addHelpText('after', examples('berth slurm install ~/.local/bin'))
    .command('install')
    .description(
      'Put sbatch, srun, squeue and the others in a folder. They use the same cluster and login as berth.',
    )
    .argument('<folder>', 'where to put them')
    .option('--json', 'print the folder and the names, as JSON')
    .addHelpText('after', examples('berth slurm install ~/.local/bin', 'sbatch --gres=gpu:2 train.sbatch'))
    .action(async (typed: string, { json }: { json?: boolean }) => {
      const folder = resolve(typed);
      const commands = (await import('../slurm/install.js')).installCommands(folder);
      if (json) return printJson({ folder, commands });
      await print(`Put ${formatList(commands, 'and', Infinity)} in ${folder}.`);
      if (!process.env.PATH?.split(delimiter).includes(folder))
        await print(`To use them: export PATH=${formatCommand([folder])}:$PATH`);
    });
}
