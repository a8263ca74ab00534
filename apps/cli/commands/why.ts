import type { Command } from 'commander';
import { connect } from '../connect.js';
import { examples } from '../help.js';
import { plain, print, printJson } from '../output/print.js';

export function register(program: Command): void {
  program
    .command('why')
    .description('Explain why a job or group waits, or why a job ended')
    .argument('<id>', "a job's id or a group's name")
    .option('--json', 'print JSON')
    .addHelpText('after', examples('berth why $id', 'berth why training --json'))
    .action(async (of: string, flags: { json?: boolean }) => {
      const why = await (await connect()).query('why', { of });
      if (flags.json) return printJson(why);
      const lines = [`${of} (${why.state}): ${why.summary}`, ...why.details.map((detail) => `  ${detail}`)];
      await print(lines.map(plain).join('\n'));
    });
}
