import type { Command } from 'commander';
import { commands, objectKind } from '#contracts';
import { connect } from '../connect.js';
import { checkFlags, choice } from '../flags.js';
import { examples } from '../help.js';
import { print } from '../output/print.js';

export function register(program: Command): void {
  program
    .command('delete')
    .description('Delete an applied project, node type or DRA object')
    .argument('<kind>', objectKind.options.join(', '))
    .argument('<name>', "the object's name")
    .option('--project <project>', 'the project of a claim or template')
    .addHelpText(
      'after',
      examples(
        'berth delete Project vision',
        'berth delete NodeType small',
        'berth delete ResourceClaim two-gpus --project vision',
      ),
    )
    .action(async (kind: string, name: string, { project }: { project?: string }) => {
      const input = { kind: choice('the kind', kind, objectKind.options), name, project };
      checkFlags(commands.delete.input, input, { name: 'the name' });
      await (await connect()).command('delete', input);
      const rest =
        input.kind === 'Project' ? '; its jobs go on, with weight 1 and no guarantee or limit' : '';
      await print(`${input.kind} ${name} is deleted${rest}`);
    });
}
