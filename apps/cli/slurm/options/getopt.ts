// Slurm's commands read their options as getopt_long does, with abbreviations, and with optional values that must be
// attached. Neither commander nor Node's own parser has those.
import { BerthError, didYouMean, formatList } from '#contracts';
import { Answer, refuse } from '../messages.js';

/** The release whose commands these follow. Tools compare it. */
export const SLURM_VERSION = '22.05.9';

interface Option {
  name: string;
  letter?: string;
  /** `=` if it needs a value, `?` if it may have one. */
  value: string;
}

export interface Given {
  name: string;
  value: string | undefined;
  /** Such as `train.sbatch:3` or `SBATCH_GRES`. Absent on the command line. */
  origin?: string;
}

/** The options of one command. Each is spelled like `account|A=`, `exclusive?` or `hold|H`. */
export class Syntax {
  private readonly options: Option[];

  /** `refused` options are read like any other, and left out of the help. */
  constructor(
    private readonly usage: string,
    spelled: readonly string[],
    private readonly refused: ReadonlySet<string> = new Set(),
  ) {
    this.options = [...spelled, 'help', 'usage', 'version|V'].map((text) => {
      const [, name = '', letter, value = ''] = /^([\w-]+)(?:\|(\w))?([=?]?)$/.exec(text) ?? [];
      return { name, letter, value };
    });
  }

  takesValue(name: string): boolean {
    return this.long(name).value !== '';
  }

  /** With `stops`, the first word that is no option ends them, as it begins a command. */
  read(words: readonly string[], stops = false): { given: Given[]; rest: string[] } {
    const [left, given, rest]: [string[], Given[], string[]] = [[...words], [], []];
    for (let word; (word = left.shift()) !== undefined && word !== '--';) {
      if (word.startsWith('--')) given.push(this.readLong(word, left));
      else if (/^-./.test(word)) given.push(...this.readLetters(word, left));
      else if (rest.push(word) && stops) break;
    }
    if (given.some(({ name }) => name === 'version')) throw new Answer(`slurm ${SLURM_VERSION}`);
    if (given.some(({ name }) => name === 'help' || name === 'usage')) throw new Answer(this.help());
    return { given, rest: [...rest, ...left] };
  }

  private long(typed: string): Option {
    const exact = this.options.find(({ name }) => name === typed);
    const matches = exact ? [exact] : this.options.filter(({ name }) => name.startsWith(typed));
    const flags = (options: Option[]): string[] => options.map(({ name }) => `--${name}`);
    if (matches.length > 1) refuse(`option '--${typed}' could mean ${formatList(flags(matches), 'or')}`);
    return (
      matches[0] ?? refuse(`unrecognized option '--${typed}'${didYouMean(`--${typed}`, flags(this.options))}`)
    );
  }

  private readLong(word: string, left: string[]): Given {
    const [, typed = '', attached] = /^--([^=]*)(?:=(.*))?$/s.exec(word) ?? [];
    const { name, value } = this.long(typed);
    if (!value && attached !== undefined) refuse(`option '--${name}' takes no value`);
    return { name, value: attached ?? (value === '=' ? this.next(`--${name}`, left) : undefined) };
  }

  private *readLetters(word: string, left: string[]): Generator<Given> {
    for (let at = 1; at < word.length; at++) {
      const typed = word.charAt(at);
      const option =
        this.options.find(({ letter }) => letter === typed) ?? (typed === 'h' && this.long('help'));
      const { name, value } = option || refuse(`unrecognized option '-${typed}'`);
      const attached = word.slice(at + 1) || undefined;
      if (value)
        return yield { name, value: attached ?? (value === '=' ? this.next(`-${typed}`, left) : undefined) };
      yield { name, value: undefined };
    }
  }

  private next(flag: string, left: string[]): string {
    return left.shift() ?? refuse(`option '${flag}' needs a value`);
  }

  private help(): string {
    const lines = this.options
      .filter(({ name }) => !this.refused.has(name))
      .map(({ name, letter, value }) => {
        const tail = { '=': '=VALUE', '?': '[=VALUE]' }[value] ?? '';
        return `  ${letter ? `-${letter},` : '   '} --${name}${tail}`;
      });
    const about =
      "This is Berth's. The options mean what they do in Slurm; docs/slurm.md has the differences.";
    return [`Usage: ${this.usage}`, '', about, '', ...lines].join('\n');
  }
}

/** What was given, of which the last counts. A refusal names the option, and where it came from. */
export class Options {
  constructor(readonly given: readonly Given[]) {}

  has(name: string): boolean {
    return this.last(name) !== undefined;
  }

  last(...names: string[]): Given | undefined {
    return this.given.findLast(({ name }) => names.includes(name));
  }

  text(name: string): string | undefined {
    return this.last(name)?.value;
  }

  /** `parse` refuses with the cause alone. */
  read<T>(name: string, parse: (typed: string) => T): T | undefined {
    const given = this.last(name);
    try {
      return given && parse(given.value ?? '');
    } catch (error) {
      if (error instanceof BerthError) this.refuse(name, error.message);
      throw error;
    }
  }

  /** The items of every use of an option that takes a list. Commas in brackets part nothing. */
  list(name: string): string[] | undefined {
    const typed = this.given.filter((given) => given.name === name).map(({ value }) => value);
    return typed.length > 0 ? splitList(typed.join()) : undefined;
  }

  titleOf(name: string): string {
    const origin = this.last(name)?.origin;
    return `${origin ? `${origin}: ` : ''}--${name}`;
  }

  refuse(name: string, cause: string): never {
    return refuse(`${this.titleOf(name)}: ${cause}`);
  }
}

export function splitList(typed: string): string[] {
  return (typed.match(/(?:\[[^[\]]*\]|[^,])+/g) ?? []).map((item) => item.trim()).filter(Boolean);
}
