// Which arguments of a command are read again as code. Quoting does not keep a value in one of those from being run.

const POSIX_SHELL = /(^|\/)(a|ba|da|k|mk|z)?sh$/;
const OTHER_SHELL = /(^|\/)(csh|tcsh|fish)$/;
/** They give the argument of `-c` to a shell, and not always with the task's variables. */
const SHELL_CALLER = /(^|\/)(su|runuser|flock|script)$/;
const SSH_OPTION_WITH_VALUE = /^-[^BbcDEeFIiJLlmOoPpQRSWw]*[BbcDEeFIiJLlmOoPpQRSWw]$/;
/** What may stand before a command's program. */
const PRELUDE =
  /^(if|then|elif|else|while|until|do|time|[!{]|command|builtin|exec|env|sudo|nohup|nice|timeout|-.*|\d+[smhd]?|\w+\+?=.*)$/s;

/** In a word's text, stands for what is known only when it runs: a placeholder's value, or an expansion. */
export const VALUE = '\0';
export const EXPANSION = '\u0001';

export function programAt(words: readonly string[]): number {
  return words.findIndex((word) => !PRELUDE.test(word));
}

/** Reads the options of the shell at `from`. `operand` is its line, its script, or its first argument. */
function shellCall(words: readonly string[], from: number): { flags: string; operand: number } {
  let [flags, at] = ['', from + 1];
  for (let word; (word = words[at]) !== undefined && /^[-+]/.test(word); at++) {
    if (word === '-' || word === '--') return { flags, operand: at + 1 };
    if (word === '--rcfile' || word === '--init-file') at++;
    if (word.startsWith('--')) continue;
    flags += word;
    at += word.replace(/[^oO]/g, '').length;
  }
  return { flags, operand: at };
}

/** Where a shell's line is. It may be anywhere, as programs such as `env`, `timeout` and `conda run` start others. */
export function shellLinesIn(words: readonly string[], shell = POSIX_SHELL): number[] {
  const lines: number[] = [];
  for (let at = 0; at < words.length; at++) {
    if (!shell.test(words[at] ?? '')) continue;
    const { flags, operand } = shellCall(words, at);
    if (flags.includes('c') && operand < words.length) lines.push(operand);
    at = operand - 1;
  }
  return lines;
}

/** Where the remote command starts, or would. */
function remoteCommandAt(words: readonly string[]): number | undefined {
  let at = programAt(words);
  if (!/(^|\/)ssh$/.test(words[at++] ?? '')) return undefined;
  for (let hasHost = false, word; (word = words[at]) !== undefined; at++)
    if (word.startsWith('-')) at += Number(SSH_OPTION_WITH_VALUE.test(word));
    else if (hasHost) break;
    else hasHost = true;
  return at;
}

/** Says, for an argument, why it cannot hold a value. */
export type Hazards = (at: number) => string | undefined;

const wouldRun = (what: string): string => `${what} would run its value as code`;

/** Of programs, whether or not a shell starts them. */
export function programHazards(words: readonly string[]): Hazards {
  const otherLines = new Set(shellLinesIn(words, OTHER_SHELL));
  const remote = remoteCommandAt(words) ?? Infinity;
  const program = words[programAt(words)] ?? '';
  return (at) => {
    if (otherLines.has(at)) return 'only a shell such as sh or bash can keep its value from being run';
    if (at >= remote) return wouldRun('the shell that ssh starts');
    const isCalled = SHELL_CALLER.test(program) && /^(-[a-z]*c|--command)$/.test(words[at - 1] ?? '');
    return isCalled ? wouldRun(`the shell that ${program} starts`) : undefined;
  };
}

export function runsItsInput(words: readonly string[]): boolean {
  const program = programAt(words);
  if (!POSIX_SHELL.test(words[program] ?? '')) return (remoteCommandAt(words) ?? 0) >= words.length;
  const { flags, operand } = shellCall(words, program);
  return !flags.includes('c') && (flags.includes('s') || operand >= words.length);
}

export const ARITHMETIC = 'arithmetic would run its value as code; use expr, as in $(expr {n} + 1)';
/** bash works out the subscript in a name such as `a[$(date)]`. */
const AS_NAME = 'the shell would take its value for the name of a variable, and that can run code';

const EVALUATING = /^(eval|trap|alias|watch|compgen|complete)$/;
const NAMING = /^(read|readarray|mapfile|unset|getopts)$/;
const DECLARING = /^(declare|typeset|local|export|readonly)$/;
const SUBSCRIPT = /^\w*\[[^\0]*\0.*\]\+?=/s;

/** Of a command in a shell's line, which may also be one that is built in. */
export function shellHazards(words: readonly string[]): Hazards {
  const ofPrograms = programHazards(words);
  const first = programAt(words);
  const program = words[first] ?? '';
  const hasOption = (letters: RegExp): boolean =>
    words.some((word) => word.startsWith('-') && letters.test(word));
  const isTyped = DECLARING.test(program) && hasOption(/[iaAn]/);
  const readsScript = /^(\.|source)$/.test(program) || POSIX_SHELL.test(program);
  return (at) => {
    const [word = '', before = '', after = ''] = [words[at], words[at - 1], words[at + 1]];
    if (SUBSCRIPT.test(word)) return ARITHMETIC;
    if (first < 0 || at <= first) return undefined;
    if (EVALUATING.test(program) || isTyped) return wouldRun(program);
    if (program === 'let') return ARITHMETIC;
    if (program === '[[' && [before, after].some((next) => /^-(eq|ne|[lg][te])$/.test(next)))
      return '[[ would run its value as arithmetic; compare it with [ instead';
    if (NAMING.test(program) || (DECLARING.test(program) && !/^\w+\+?=/.test(word))) return AS_NAME;
    if (/^(printf|test|\[\[?)$/.test(program) && before === '-v') return AS_NAME;
    if (readsScript && at === first + 1 && word.startsWith('<(')) return wouldRun(program);
    if (/\{\w*\.\.\0|\{\0\.\./.test(word))
      return 'the shell counts {1..n} before it knows n; use $(seq 1 {n})';
    return ofPrograms(at);
  };
}
