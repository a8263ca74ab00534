import fc from 'fast-check';
import { expect, it } from 'vitest';
import { summarizeCommand } from './command-line.js';
import { formatCommand } from './wording.js';

it.each([
  ['1,000 characters', ['x'.repeat(1000)], false],
  ['one more', ['x'.repeat(1001)], true],
  ['one more in another word', ['x'.repeat(1000), 'y'], true],
  ['many short words', Array(5000).fill('x'), true],
  ['many empty words', Array(5000).fill(''), true],
  ['quotes that grow', ["'".repeat(300)], true],
])('of a command of %s, a summary says whether it is cut', (_, command, isCut) => {
  const whole = formatCommand(command);
  expect(summarizeCommand(command)).toEqual(
    isCut ? { commandLine: `${whole.slice(0, 997)}...`, commandCut: true } : { commandLine: whole },
  );
});

it('never cuts without a mark, or through a character', () => {
  const word = fc
    .tuple(fc.constantFrom('x', ' ', "'", '😀'), fc.nat(600))
    .map(([it, count]) => it.repeat(count));
  fc.assert(
    fc.property(fc.array(word, { minLength: 1, maxLength: 6 }), (command) => {
      const { commandLine, commandCut } = summarizeCommand(command);
      expect(commandLine).not.toMatch(/\p{Surrogate}/u);
      if (commandCut) expect(commandLine).toMatch(/^.{990,997}\.\.\.$/s);
      else expect(commandLine).toBe(formatCommand(command));
    }),
    { seed: 1 },
  );
});
