import type { Command } from 'commander';

/** For `addHelpText('after', …)`. */
export function examples(...lines: string[]): string {
  return `\nExamples:\n${lines.map((line) => `  ${line}`).join('\n')}`;
}

/** Such as `berth group show`. */
export function pathOf(command: Command): string {
  return `${command.parent ? `${pathOf(command.parent)} ` : ''}${command.name()}`;
}
