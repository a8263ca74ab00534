import { Argument, type Command } from 'commander';
import { SCRIPTS } from '../completion/scripts.js';
import { examples } from '../help.js';
import { print, write } from '../output/print.js';
import { workerCommand } from '../worker-command.js';

export function register(program: Command): void {
  program
    .command('completion')
    .summary('Print a script for Tab completion in bash, zsh or fish')
    .description(
      'Print a script that makes Tab complete commands, flags, files, jobs, nodes and groups. The script asks berth each time, so you need not update it after an upgrade.',
    )
    .addArgument(new Argument('<shell>', 'the shell').choices(Object.keys(SCRIPTS)))
    .addHelpText(
      'after',
      examples(
        "echo 'source <(berth completion bash)' >> ~/.bashrc",
        "echo 'source <(berth completion zsh)' >> ~/.zshrc",
        'berth completion fish > ~/.config/fish/completions/berth.fish',
      ),
    )
    .action((shell: keyof typeof SCRIPTS) => print(SCRIPTS[shell]));
  program
    .command('__complete', { hidden: true })
    .argument('<line>', 'the command line up to the cursor')
    .argument('[last]', 'the part of its last word that the shell replaces')
    .action(async (line: string, last?: string) => {
      const { complete, formatCompletion } = await import('../completion/complete.js');
      const worker = /\bworker\s/.test(line) ? await workerCommand() : undefined;
      await write(process.stdout, formatCompletion(await complete(program, line, worker), line, last));
    });
}
