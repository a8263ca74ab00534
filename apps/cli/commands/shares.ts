import type { Command } from 'commander';
import { queries } from '#contracts';
import { connect } from '../connect.js';
import { checkFlags } from '../flags.js';
import { examples } from '../help.js';
import { print, printJson } from '../output/print.js';

interface Flags {
  owners?: boolean;
  wide?: boolean;
  json?: boolean;
}

async function shares(project: string | undefined, { owners, wide, json }: Flags): Promise<void> {
  checkFlags(queries.shares.input, { project }, { project: 'the project' });
  const report = await (await connect()).shares({ project, owners });
  if (json) return printJson(report);
  const { formatShares } = await import('../shares/table.js');
  await print(await formatShares(report, { wide, project }));
}

export function register(program: Command): void {
  program
    .command('shares')
    .summary('Show what each project is entitled to, holds and waits for')
    .description(
      'Show the tree of projects, each with its weight, guarantee and limit, what it is entitled to and holds now, ' +
        'its recent use, and what it waits for. Projects that your token may not see are added up in one row.',
    )
    .argument('[project]', 'only this one, with those above and below it, and its terms')
    .option('--owners', 'also show the owners in each project')
    .option('--wide', 'show every resource, and whole names')
    .option('--json', 'print a JSON object')
    .addHelpText(
      'after',
      examples(
        'berth shares',
        'berth shares vision --owners',
        "berth shares --json | jq '.rows[] | {project, gpuMillis: .held.gpuMillis}'",
      ),
    )
    .action(shares);
}
