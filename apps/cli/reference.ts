/** Prints the command reference as Markdown, for `npm run generate`. */
import type { Command } from 'commander';
import { createProgram } from './program.js';
import { workerCommand } from './worker-command.js';

const worker = await workerCommand();

function cell(text: string): string {
  return text.replace(/[|<*]/g, '\\$&');
}

function examplesOf(command: Command): string[] {
  let help = '';
  command.configureOutput({ writeOut: (text) => (help += text) }).outputHelp();
  const [, lines = ''] = /^Examples:\n((?: {2}.*\n)+)/m.exec(help) ?? [];
  return lines ? ['```sh\n' + lines.replace(/^ {2}/gm, '') + '```'] : [];
}

function sectionsOf(command: Command): string[] {
  if (command.name() === 'worker') return sectionsOf(worker);
  const help = command.createHelp();
  const usage = help.commandUsage(command);
  const inner = command.commands.filter((child) => help.visibleCommands(command).includes(child));
  const rows = [
    ...command.registeredArguments.map((argument) => [
      `<${argument.name()}>`,
      help.argumentDescription(argument),
    ]),
    ...command.options
      .filter(({ hidden }) => !hidden)
      .map((option) => [option.flags, help.optionDescription(option)]),
  ].map(([term = '', meaning = '']) => `| \`${term.replaceAll('|', '\\|')}\` | ${cell(meaning)} |`);
  const section = [
    `### ${usage.replace(/ [[<-].*/, '')}`,
    command.description().replace(/\.?$/, '.'),
    `\`${usage}\``,
    ...(rows.length > 0 ? [['| Argument | Meaning |', '| --- | --- |', ...rows].join('\n')] : []),
    ...examplesOf(command),
  ];
  const onlyGroups = inner.length > 0 && rows.length === 0;
  return [...(onlyGroups || command.name() === 'berth' ? [] : section), ...inner.flatMap(sectionsOf)];
}

/** A link to each command's section, in the groups of `berth --help`. */
function indexOf(program: Command): string {
  const groups = new Map<string, string[]>();
  for (const command of program.createHelp().visibleCommands(program)) {
    if (command.name() === 'help') continue;
    const names = sectionsOf(command).flatMap((part) => /^### berth (.*)/.exec(part)?.[1] ?? []);
    const links = names.map((name) => `[${name}](#berth-${name.replaceAll(' ', '-')})`);
    groups.set(command.helpGroup(), [...(groups.get(command.helpGroup()) ?? []), ...links]);
  }
  return [...groups].map(([heading, links]) => `- **${heading}** ${links.join(', ')}`).join('\n');
}

const program = createProgram();
console.log([indexOf(program), ...sectionsOf(program)].join('\n\n'));
