// Reads a command line that is cut off at the cursor, by the program's own commands and flags.
import type { Argument, Command, Option } from 'commander';

/** Splits as a shell does, but expands nothing. The last word is the one at the cursor, and may be empty. */
export function wordsOf(line: string): string[] {
  const words: string[] = [];
  let word: string | undefined;
  const pieces = /\\\n|(\s+)|\\(.?)|'([^']*)'?|"((?:\\.|[^"])*)"?|([^\s\\'"]+)/gs;
  for (const [piece, space, escaped, single, double, bare] of line.matchAll(pieces)) {
    if (piece === '\\\n') continue;
    if (!space) word = (word ?? '') + (escaped ?? single ?? double ?? bare);
    else if (word !== undefined) {
      words.push(word);
      word = undefined;
    }
  }
  return [...words, word ?? ''];
}

export interface Place {
  command: Command;
  /** The flag or argument whose value is at the cursor. */
  awaited?: Option | Argument;
  /** Whether the words from here on are those of the user's own program. */
  isForeign?: boolean;
}

export function optionNamed(command: Command, flag: string): Option | undefined {
  return command.options.find(({ long, short }) => flag === long || flag === short);
}

const takesValue = (option: Option | undefined): boolean => !!option && (option.required || option.optional);

/** Where the word after these stands. `delegate` gives the command that reads another's arguments in its stead. */
export function placeAfter(
  program: Command,
  words: readonly string[],
  delegate: (command: Command) => Command,
): Place {
  let command = program;
  let option: Option | undefined;
  let operands = 0;
  const argument = (): Argument | undefined => {
    const all = command.registeredArguments;
    return all[operands] ?? (all.at(-1)?.variadic ? all.at(-1) : undefined);
  };
  for (const word of words) {
    const isFlag = word.startsWith('-') && word !== '-';
    if (option && (option.required || !isFlag)) option = undefined;
    else if (word === '--') return { command, isForeign: true };
    else if (isFlag) option = takesValue(optionNamed(command, word)) ? optionNamed(command, word) : undefined;
    else if (command.commands.length > 0 && operands === 0) {
      const inner = command.commands.find((one) => [one.name(), ...one.aliases()].includes(word));
      if (inner) command = delegate(inner);
      else if (word !== 'help') operands++;
    } else if (argument()?.name() === 'command') return { command, isForeign: true };
    else operands++;
  }
  return { command, awaited: option ?? argument() };
}
