import { Option, type Command } from 'commander';
import { USAGE_KEYS } from '#client';
import { listed } from '../flags.js';
import { timeFlag } from '../time-flags.js';

export function addUsageFlags(command: Command): Command {
  return command
    .option('--by <keys>', `one or more of ${USAGE_KEYS.join(', ')} (default: project)`, listed)
    .option(
      '--from <time>',
      'the start of the period, such as 2026-03-01 or "7d ago" (default: the first event)',
      timeFlag,
    )
    .option('--to <time>', 'the end of the period, exclusive (default: the present)', timeFlag)
    .option('--project <project>', 'only this project')
    .option('--owner <name>', 'only what this owner submitted')
    .addOption(new Option('--csv', 'print CSV that a spreadsheet reads as plain values').conflicts('json'));
}
