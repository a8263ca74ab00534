import type { Command } from 'commander';
import { queries } from '#contracts';
import { connect } from '../connect.js';
import { checkFlags, count } from '../flags.js';
import { examples } from '../help.js';
import { print, printJson } from '../output/print.js';

async function line({ limit, json }: { limit: number; json?: boolean }): Promise<void> {
  checkFlags(queries.line.input, { limit });
  const report = await (await connect()).query('line', { limit });
  if (json) return printJson(report);
  const { formatLine } = await import('../shares/line.js');
  await print(await formatLine(report, Date.now()));
}

export function register(program: Command): void {
  program
    .command('line')
    .summary('Show what waits, in order, with estimated starts')
    .description(
      'Show the head of the waiting work in the order of the policy, with the place and start that "berth why" gives each, ' +
        'and then the reservations and the maintenance that is due. Work of projects that your token may not see is only counted.',
    )
    .option('--limit <n>', 'how many jobs and groups to name, up to 100', count, 20)
    .option('--json', 'print a JSON object')
    .addHelpText('after', examples('berth line', "berth line --json | jq '.rows[] | {job, place, start}'"))
    .action(line);
}
