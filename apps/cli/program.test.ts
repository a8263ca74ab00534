import { expect, it } from 'vitest';
import { createProgram } from './program.js';

const withInner = (command) => [
  command,
  ...command.commands
    .filter((inner) => command.createHelp().visibleCommands(command).includes(inner))
    .flatMap(withInner),
];

function helpOf(command) {
  let help = '';
  command.configureOutput({ writeOut: (text) => (help += text) }).outputHelp();
  return help;
}

it('has examples in the help of every command that acts', () => {
  // The worker prints a help of its own.
  const acting = withInner(createProgram('0')).filter(
    (each) => each.commands.length === 0 && each.name() !== 'worker',
  );
  expect(acting.length).toBeGreaterThan(20);
  expect(
    acting.filter((each) => !/Examples:\n.*berth /s.test(helpOf(each))).map((each) => each.name()),
  ).toEqual([]);
});

it('lists every command under a heading that tells its purpose', () => {
  const help = helpOf(createProgram('0'));
  expect(help).toMatch(/^Run work:\n {2}run /m);
  expect(help).not.toContain('Commands:');
});
