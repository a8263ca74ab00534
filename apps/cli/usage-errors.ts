// Commander's complaints about a command line, in Berth's words and with what to do next.
import type { Command } from 'commander';
import { suggestCommand, suggestFlag } from './suggestions.js';

type Rewording = (command: Command, ...parts: string[]) => string;

const usageOf = (command: Command): string => `usage: ${command.createHelp().commandUsage(command)}`;

/** Such as `--file` of `-f, --file <file>`. */
const flagIn = (flags = ''): string => /--[\w-]+/.exec(flags)?.[0] ?? flags;

function meaningOf(command: Command, flags = ''): string {
  return command.options.find((option) => option.flags === flags)?.description ?? '';
}

const REWORDINGS: [RegExp, Rewording][] = [
  [
    /^unknown option '(.*)'$/s,
    (command, flag = '') => `unknown option '${flag}'. ${suggestFlag(command, flag)}`,
  ],
  [
    /^unknown command '(.*)'$/s,
    (command, name = '') => `unknown command '${name}'. ${suggestCommand(command, name)}`,
  ],
  [
    /^option '([^']*)' argument '(.*)' is invalid(\..*)$/s,
    (_, flags, typed, advice) => `${flagIn(flags)}: "${typed}" is invalid${advice}`,
  ],
  [
    /^command-argument value '(.*)' is invalid for argument '(\w+)'(\..*)$/s,
    (_, typed, name, advice) => `the ${name} "${typed}" is invalid${advice}`,
  ],
  [
    /^option '([^']*)' argument missing$/,
    (command, flags) => `${flagIn(flags)} needs a value: ${meaningOf(command, flags)}`,
  ],
  [
    /^required option '([^']*)' not specified$/,
    (command, flags) => `${flagIn(flags)} is required: ${meaningOf(command, flags)}`,
  ],
  [/^missing required argument '(\w+)'$/, (command, name) => `the ${name} is missing; ${usageOf(command)}`],
  [
    /^too many arguments.* Expected (\d+) /,
    (command, most) => `unexpected "${command.args[Number(most)]}"; ${usageOf(command)}`,
  ],
];

export function reword(command: Command, message: string): string {
  const complaint = message.replace(/^error: /, '');
  for (const [pattern, rewording] of REWORDINGS) {
    const [whole, ...parts] = pattern.exec(complaint) ?? [];
    if (whole) return rewording(command, ...parts);
  }
  return complaint;
}
