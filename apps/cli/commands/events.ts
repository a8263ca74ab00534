import type { Command } from 'commander';
import { eventData } from '#contracts';
import { connect } from '../connect.js';
import { choice, count, listed } from '../flags.js';
import { examples } from '../help.js';
import { formatEvent } from '../output/event-line.js';
import { print, printJsonLine } from '../output/print.js';

const TYPES = Object.keys(eventData);

export function register(program: Command): void {
  program
    .command('events')
    .description("Print the ledger's events, oldest first")
    .option('--from <position>', 'start at this position (default: 1)', count)
    .option('-f, --follow', 'keep printing new events, through any outage')
    .option('--type <type>', 'only this type, such as attempt.ended (repeatable)', listed)
    .option('--json', 'print JSON Lines')
    .addHelpText(
      'after',
      examples('berth events --from 1200 --follow', 'berth events --type attempt.ended --json'),
    )
    .action(async (flags: { from?: number; follow?: boolean; type?: string[]; json?: boolean }) => {
      const types = flags.type && [...new Set(flags.type.map((typed) => choice('--type', typed, TYPES)))];
      const after = Math.max((flags.from ?? 1) - 1, 0);
      for await (const event of (await connect()).events({ after, types, follow: flags.follow })) {
        await (flags.json ? printJsonLine(event) : print(formatEvent(event)));
      }
    });
}
