/**
 * Braces are common in commands: awk programs, JSON, `${HOME}`, `{a,b}`. So only those around the name of a column are
 * placeholders, and the others stay, unless they are so like one that every task would get a typing mistake. A second
 * pair, as in `{{lr}}`, makes text of just those braces that would not have stayed.
 */
import { BerthError } from '../errors.js';
import { didYouMean } from '../parse.js';
import { columnName, LINE } from './parameters.js';

/** A stretch of text that does not stay as it is. */
export type Mark = {
  start: number;
  end: number;
  typed: string;
  /** It counts only as a word of the command. Inside quotes it is likely another language's. */
  onlyAsWord?: boolean;
} & ({ column: string } | { literal: string } | { mistake: string });

const BRACES = /(?<!\$\{?)(?:\{(\{[^{}]{0,200}\})\}|\{[^{}]{0,200}\})/g;
const NAME = /^\s*\p{L}[\p{L}\p{M}\p{N}_. -]*$/u;
const AWK_PROGRAM = /^\s*(print|next|nextfile|exit|getline)\b/;
/** The rest of a word that is a path or an option. */
const WORD_BEFORE = /(^|[\s<>])[\w./=~{}-]*$/;
const WORD_AFTER = /^[\w./={}-]*($|[\s;&|)])/;
const OF_GNU_PARALLEL = /^(\.|\/|\/\/|\/\.|#)$/;
/** Around the empty dictionary or function of another language, or a field of Python's `format`. */
const CODE_BEFORE = /(["']\s*:|(?<!(^|\s)-[\w-]*)=|[([,)]|:\s)\s*$/;
const CODE_AFTER = /^[^"']*["']\.format\(/;
const CONTEXT_LENGTH = 80;
const SHOWN_COLUMNS = 8;
/** Each is compared with every column. */
const COMPARED_NAMES = 200;

export class Placeholders {
  /** The columns that were seen in an interpreter's code. */
  readonly inCode = new Set<string>();
  private readonly byName: Map<string, string>;
  private readonly hints = new Map<string, string>();

  constructor(private readonly columns: readonly string[]) {
    this.byName = new Map(columns.map((column) => [columnName(column), column]));
    if (columns.length === 1) this.byName.set(LINE, columns[0] ?? LINE);
  }

  /** The column that a name between braces stands for. */
  columnOf(name: string): string | undefined {
    return name === name.trim() ? this.byName.get(columnName(name)) : undefined;
  }

  /** As they would be typed. */
  list(): string {
    const shown = this.columns.slice(0, SHOWN_COLUMNS).map((column) => `{${column}}`);
    return shown.join(', ') + (this.columns.length > SHOWN_COLUMNS ? ', …' : '');
  }

  marksIn(text: string): Mark[] {
    const marks: Mark[] = [];
    for (const { 0: typed, 1: literal, index: start } of text.matchAll(BRACES)) {
      const end = start + typed.length;
      const name = (literal ?? typed).slice(1, -1);
      const column = this.columnOf(name);
      const before = text.slice(Math.max(0, start - CONTEXT_LENGTH), start);
      const meaning =
        column === undefined
          ? this.mistakeOf(name, before, text.slice(end, end + CONTEXT_LENGTH))
          : { column };
      if (!meaning) continue;
      if (literal === undefined) marks.push({ start, end, typed, ...meaning });
      // A template's `{{ name }}` is not ours.
      else if (name === name.trim())
        marks.push({ start, end, typed, literal, onlyAsWord: 'onlyAsWord' in meaning });
    }
    return marks;
  }

  noteCode(text: string): void {
    for (const mark of this.marksIn(text)) if ('column' in mark) this.inCode.add(mark.column);
  }

  private mistakeOf(
    name: string,
    before: string,
    after: string,
  ): { mistake: string; onlyAsWord?: true } | undefined {
    if (name === LINE) {
      if (CODE_BEFORE.test(before) || CODE_AFTER.test(after)) return undefined;
      return { mistake: `{} does not say which value is meant; use ${this.list()}` };
    }
    if (OF_GNU_PARALLEL.test(name))
      return {
        mistake: `{${name}} is GNU parallel's; in --shell, use $(basename {}), \${BERTH_PARAM%.*} or $BERTH_TASK_INDEX`,
      };
    if (!NAME.test(name) || AWK_PROGRAM.test(name)) return undefined;
    // `{ lr }` is a slip, but `{ total }` may be a block of code.
    if (name !== name.trim() && !this.byName.has(columnName(name))) return undefined;
    const hint = this.hintFor(name);
    if (hint) return { mistake: `{${name}} is no column${hint}` };
    if (/\s/.test(name) || !WORD_BEFORE.test(before) || !WORD_AFTER.test(after)) return undefined;
    return { mistake: `{${name}} is no column; the sweep has ${this.list()}`, onlyAsWord: true };
  }

  private hintFor(name: string): string {
    const { hints, byName } = this;
    if (!hints.has(name) && hints.size < COMPARED_NAMES) {
      const hint = didYouMean(columnName(name), byName.keys());
      hints.set(
        name,
        hint.replace(/"(.*)"/, (_, near: string) => `{${byName.get(near)}}`),
      );
    }
    return hints.get(name) ?? '';
  }
}

export function refuseMistake({ typed, mistake }: { typed: string; mistake: string }): never {
  const escape = /^\{\s|\s\}$/.test(typed) ? '' : ` (for the braces themselves, write {${typed}})`;
  throw new BerthError('invalid', mistake + escape);
}

export interface Edit {
  start: number;
  end: number;
  text: string;
}

/** In one pass, so that nothing which is put in is read again. The edits must not overlap. */
export function applyEdits(text: string, edits: readonly Edit[]): string {
  let [result, from] = ['', 0];
  for (const edit of edits.toSorted((a, b) => a.start - b.start || a.end - b.end)) {
    result += text.slice(from, edit.start) + edit.text;
    from = edit.end;
  }
  return result + text.slice(from);
}
