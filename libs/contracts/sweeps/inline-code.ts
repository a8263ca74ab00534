// No quoting is right for every language. So a value may go into an interpreter's code only if it can end no string
// and call nothing there.
import { BerthError } from '../errors.js';
import { own } from '../names.js';
import { variableOf, type Row } from './parameters.js';

/** Each with the options whose argument is code. */
const INTERPRETERS: [program: RegExp, option: RegExp][] = [
  [/^(python|pypy|ipython)[\d.]*$/, /^-[A-Za-z]*c$/],
  [/^(perl|ruby|julia|lua|R|Rscript|octave)[\d.]*$/, /^(-[A-Za-z0-9]*[eE]|--eval)$/],
  [/^(node|nodejs|bun)$/, /^(-[ep]+|--eval|--print)$/],
  [/^(php|matlab)[\d.]*$/, /^-(r|batch)$/],
];
const AWK = /^[gmn]?awk$/;
const PLAIN = /^[\p{L}\p{M}\p{N} _.,:=+/-]*$/u;

const nameOf = (word: string): string => word.slice(word.lastIndexOf('/') + 1);

/** Which words are an interpreter's code. The interpreter may be anywhere, as `env` and `conda run` start others. */
export function inlineCodeIn(words: readonly string[]): number[] {
  const places: number[] = [];
  for (let at = 0; at < words.length; at++) {
    const name = nameOf(words[at] ?? '');
    const option = INTERPRETERS.find(([program]) => program.test(name))?.[1];
    const isAwk = AWK.test(name);
    if (!option && !isAwk) continue;
    let hasFile = false;
    for (let word; (word = words[at + 1])?.startsWith('-'); at++) {
      hasFile ||= word.startsWith('-f');
      if (option?.test(word)) places.push(++at + 1);
      else if (isAwk && /^-[Fvf]$/.test(word)) at++;
    }
    if (isAwk && !hasFile) places.push(++at);
  }
  return places;
}

/** Whether the command is an interpreter without a script, as in `python - <<EOF`. */
export function readsCode([program = '', ...rest]: readonly string[]): boolean {
  if (!INTERPRETERS.some(([name]) => name.test(nameOf(program)))) return false;
  const operand = rest.find((word) => word === '-' || !word.startsWith('-'));
  return (operand ?? '-') === '-';
}

/** Throws `invalid` unless the row's values of these columns are only words, numbers and paths. */
export function checkPlain(columns: Iterable<string>, row: Row): void {
  for (const column of columns) {
    const value = own(row, column) ?? '';
    if (!PLAIN.test(value))
      throw new BerthError(
        'invalid',
        `{${column}} stands in a program's code, where ${JSON.stringify(value.slice(0, 80))} could be run; pass it as an argument, or have the program read ${variableOf(column)}`,
      );
  }
}
