import type { Command } from 'commander';
import { formatCommand, formatPinnedImage, type Explanation } from '#contracts';
import { connect } from '../connect.js';
import { examples } from '../help.js';
import { JOB_HELP, jobArgument } from '../jobs/job-argument.js';
import { plain, print, printJson } from '../output/print.js';

function linesOf({ id, name, state, summary, details, command, image, next = [] }: Explanation): string[] {
  const title = [id, name].filter(Boolean).join(' ');
  const width = Math.max(...next.map((step) => step.command.length));
  return [
    `${title} (${state}): ${summary}`,
    ...details.map((detail) => `  ${detail}`),
    ...(image ? [`Image: ${formatPinnedImage(image)}`] : []),
    ...(command?.length ? [`Command: ${formatCommand(command)}`] : []),
    ...(next.length > 0 ? ['Next:'] : []),
    ...next.map((step) => `  ${step.command.padEnd(width)}  # ${step.purpose}`),
  ];
}

export function register(program: Command): void {
  program
    .command('why')
    .summary('Explain why a job or group waits, or why a job ended')
    .description(
      "Explain why a job or group waits, or why a job ended. For waiting work, the answer has its place in the queue, who is ahead, the limit that holds it and an estimated start. For preempted work, it says what needed the room. An array's failed tasks come first, grouped by cause.",
    )
    .argument('<job>', `${JOB_HELP}; or a group's name`, jobArgument)
    .option('--positions', 'add positions in the ledger, for "berth events" and "berth audit"')
    .option('--json', 'print JSON')
    .addHelpText('after', examples('berth why $id', 'berth why training --json'))
    .action(async (of: string, { json, positions }: { json?: boolean; positions?: boolean }) => {
      const why = await (await connect()).query('why', { of, positions });
      await (json ? printJson(why) : print(linesOf(why).map(plain).join('\n')));
    });
}
