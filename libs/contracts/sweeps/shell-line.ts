/**
 * Puts a sweep's values in a shell's line, without putting them there. Quoting each value would make safety depend on
 * reading the line exactly as every shell does: one mistake, and a file's name is run. Instead each placeholder becomes
 * a reference to its variable, which a shell expands after it has parsed the line. The line is read only to choose the
 * quotes that keep the value in one piece, and to refuse the places whose text is parsed again after it is expanded.
 */
import { BerthError } from '../errors.js';
import { LIMITS } from '../limits.js';
import { inlineCodeIn, readsCode } from './inline-code.js';
import { variableOf } from './parameters.js';
import { applyEdits, refuseMistake, type Edit, type Mark, type Placeholders } from './placeholders.js';
import {
  ARITHMETIC,
  EXPANSION,
  programAt,
  runsItsInput,
  shellHazards,
  shellLinesIn,
  VALUE,
} from './shell-commands.js';

/** How a reference is written in each kind of quotes. A here-document counts as double quotes. */
const QUOTES = { none: ['"', '"'], double: ['', ''], single: [`'"`, `"'`], escaping: [`'"`, `"$'`] } as const;

const REDIRECTION = /\d*(<<<|<<-?|[<>]&|>[>|]?|<>?)(?!\()|&>>?/y;
const WORD_END = /[ \t\n;&|<>()]/;

interface Word {
  start: number;
  end: number;
  /** Without its quotes, and with `VALUE` or `EXPANSION` for what is not known yet. */
  text: string;
  /** The same, with placeholders as they were typed. */
  typed: string;
  /** The first placeholder anywhere in it. */
  holds?: string;
}

interface Pipeline {
  /** A placeholder that may reach a command's standard input. */
  fed?: string;
  runsInput?: boolean;
  /** An interpreter in it takes its code from standard input. */
  readsCode?: boolean;
}

function refuse(placeholder: string | undefined, cause: string | undefined): void {
  if (placeholder && cause) throw new BerthError('invalid', `${placeholder} cannot be used here: ${cause}`);
}

export function shellQuote(text: string): string {
  return /^[\w@%+=:,./-]+$/.test(text) ? text : `'${text.replaceAll("'", `'"'"'`)}'`;
}

class LineReader {
  private at = 0;
  /** Where the line ends, or the backquotes or here-document being read. */
  private end: number;
  private depth = 0;
  private word: Word = { start: 0, end: 0, text: '', typed: '' };
  private readonly marks: Map<number, Mark>;
  private readonly hasPlaceholder: boolean;
  /** By where they start. */
  private readonly edits = new Map<number, Edit>();
  /** The placeholders read so far. */
  private readonly found: string[] = [];
  private readonly pipelines: Pipeline[] = [];
  /** Their bodies start on the next line. */
  private hereDocuments: { delimiter: Word; stripsTabs: boolean; pipeline: Pipeline }[] = [];

  constructor(
    private readonly line: string,
    private readonly placeholders: Placeholders,
  ) {
    this.end = line.length;
    this.marks = new Map(placeholders.marksIn(line).map((mark) => [mark.start, mark]));
    this.hasPlaceholder = [...this.marks.values()].some((mark) => 'column' in mark);
  }

  rewrite(): string {
    if (this.marks.size === 0) return this.line;
    this.commands();
    for (const { fed, runsInput } of this.pipelines)
      if (runsInput) refuse(fed, 'the shell that reads it from its input would run its value as code');
    if (this.pipelines.some(({ fed, readsCode: isCode }) => fed && isCode))
      this.placeholders.noteCode(this.found.join(' '));
    return applyEdits(this.line, [...this.edits.values()]);
  }

  /** Up to the end, or with `isNested` to the parenthesis that closes `$(`. */
  private commands(isNested = false): void {
    const open: ('(' | 'case')[] = [];
    let words: Word[] = [];
    let pipeline: Pipeline = {};
    let [isStart, inTest, foundBefore] = [true, false, this.found.length];
    const endCommand = (isPiped = false): void => {
      const runsInput = this.check(words);
      const texts = words.map(({ text }) => text);
      pipeline.runsInput ||= runsInput;
      pipeline.readsCode ||= readsCode(texts.slice(programAt(texts)));
      // What a loop or a group prints may come from anywhere in it.
      const isCompound = /^(\}|done|fi|esac|)$/.test(words[0]?.text ?? '');
      if (isPiped) pipeline.fed ??= this.found[isCompound ? 0 : foundBefore];
      else if (words.length > 0) {
        this.pipelines.push(pipeline);
        pipeline = {};
      }
      [words, isStart, foundBefore] = [[], true, this.found.length];
    };
    while (this.at < this.end) {
      if (this.skip('\\\n') || this.skip(' ') || this.skip('\t')) continue;
      if (this.skip('#')) this.at = this.indexOf('\n');
      else if (inTest && WORD_END.test(this.next)) this.at++;
      else if (this.redirection(pipeline)) continue;
      else if (this.skip('((')) this.enclosed('(', ')', 2, ARITHMETIC);
      else if (/[\n;&|()]/.test(this.next)) {
        const operator = this.skip('||') ? '||' : this.line[this.at++];
        endCommand(operator === '|');
        if (operator === '\n') this.readHereDocuments();
        else if (operator === '(') open.push('(');
        else if (operator === ')' && open.at(-1) === '(') open.pop();
        else if (operator === ')' && isNested && open.length === 0) return;
      } else {
        const word = this.readWord();
        const typed = this.line.slice(word.start, word.end);
        if (isStart && typed === 'case') open.push('case');
        if (isStart && typed === 'esac' && open.at(-1) === 'case') open.pop();
        inTest = inTest ? typed !== ']]' : isStart && typed === '[[';
        isStart &&= programAt([typed]) < 0;
        words.push(word);
      }
    }
    endCommand();
    if (isNested) this.unclosed('$(');
  }

  /** Gives whether the command runs what it reads. */
  private check(words: Word[]): boolean {
    const texts = words.map(({ text }) => text);
    const hazardAt = shellHazards(texts);
    for (const [at, { holds }] of words.entries()) if (holds) refuse(holds, hazardAt(at));
    for (const at of inlineCodeIn(texts)) this.placeholders.noteCode(words[at]?.typed ?? '');
    const shells = words.map(({ start, end, text }) =>
      /^"?\$\{?(SHELL|BASH)\}?"?$/.test(this.line.slice(start, end)) ? 'sh' : text,
    );
    for (const word of shellLinesIn(shells).map((at) => words[at])) if (word?.holds) this.innerLine(word);
    return words.length > 0 && runsItsInput(shells);
  }

  /** The line of a shell that this one starts. The reference must reach that shell as it is. */
  private innerLine({ start, end, typed, holds }: Word): void {
    if (typed.includes(EXPANSION))
      refuse(holds, 'the inner shell would run its value as code; put its line in single quotes');
    for (let at = start; at < end; at++) this.edits.delete(at);
    this.edit(start, end, shellQuote(rewriteLine(typed, this.placeholders)));
  }

  private redirection(pipeline: Pipeline): boolean {
    REDIRECTION.lastIndex = this.at;
    const [whole, operator = ''] = REDIRECTION.exec(this.line) ?? [];
    if (whole === undefined) return false;
    this.at += whole.length;
    while (this.skip(' ') || this.skip('\t'));
    const target = this.readWord();
    if (operator === '<<<' || target.text.startsWith('<(')) pipeline.fed ??= target.holds;
    else if (operator.startsWith('<<')) {
      refuse(target.holds, 'it would be the word that ends a here-document');
      this.hereDocuments.push({ delimiter: target, stripsTabs: operator === '<<-', pipeline });
    } else if (operator.endsWith('&'))
      refuse(target.holds, `bash would expand its value again after ${operator}`);
    return true;
  }

  private readWord(): Word {
    const [outer, foundBefore] = [this.word, this.found.length];
    const word: Word = (this.word = { start: this.at, end: this.at, text: '', typed: '' });
    if (this.skip('<(') || this.skip('>(')) {
      this.add(`<(${EXPANSION}`);
      this.nested(() => this.commands(true));
    }
    while (this.at < this.end && !WORD_END.test(this.next)) this.unquoted();
    this.word = outer;
    return { ...word, end: this.at, holds: this.found[foundBefore] };
  }

  /** One step outside quotes. */
  private unquoted(): void {
    if (this.mark('none') || this.skip('\\\n')) return;
    if (this.skip("'")) this.singleQuoted('single');
    else if (this.skip("$'")) this.singleQuoted('escaping');
    else if (this.skip('"')) this.doubleQuoted();
    else if (this.skip('\\') || !this.expansion(false)) this.take();
  }

  private singleQuoted(quotes: 'single' | 'escaping'): void {
    if (quotes === 'escaping') this.add(EXPANSION);
    while (!this.skip("'")) {
      if (this.at >= this.end) return this.unclosed("'");
      if (this.mark(quotes)) continue;
      if (quotes === 'escaping') this.skip('\\');
      this.take();
    }
  }

  private doubleQuoted(): void {
    while (!this.skip('"')) {
      if (this.at >= this.end) return this.unclosed('"');
      this.quoted();
    }
  }

  /** One step inside double quotes or a here-document. */
  private quoted(): void {
    if (this.mark('double') || this.skip('\\\n') || this.expansion(true)) return;
    if (!this.skip('\\') || /["$`\\]/.test(this.next)) return this.take();
    this.add('\\');
    // It is plain before a brace, but would escape the dollar of a reference.
    if ('column' in (this.marks.get(this.at) ?? {})) this.edit(this.at - 1, this.at, '\\\\');
  }

  private expansion(isQuoted: boolean): boolean {
    if (this.skip('$((')) this.enclosed('(', ')', 2, ARITHMETIC);
    else if (this.skip('$[')) this.enclosed('[', ']', 1, ARITHMETIC);
    else if (this.skip('${'))
      this.enclosed(
        '',
        '}',
        1,
        'inside ${…} its value may be read as a pattern or run as arithmetic',
        isQuoted,
      );
    else if (this.skip('$(')) this.nested(() => this.commands(true));
    else if (this.skip('`')) this.backquoted();
    else if (!this.skip('$$') && !this.skip('$')) return false;
    this.add(EXPANSION);
    return true;
  }

  /** Passes over what may hold no placeholder. */
  private enclosed(opener: string, closer: string, opened: number, cause: string, isQuoted = false): void {
    const foundBefore = this.found.length;
    this.nested(() => {
      for (let open = opened; open > 0;) {
        if (this.at >= this.end) return this.unclosed(opener || '${');
        open += Number(this.next === opener) - Number(this.next === closer);
        if (isQuoted && this.next === "'") this.at++;
        else this.unquoted();
      }
    });
    refuse(this.found[foundBefore], cause);
  }

  private backquoted(): void {
    let close = this.at;
    while (close < this.end && this.line[close] !== '`') close += this.line[close] === '\\' ? 2 : 1;
    if (close >= this.end) return this.unclosed('`');
    const [foundBefore, hasBackslash] = [this.found.length, this.line.slice(this.at, close).includes('\\')];
    this.upTo(close, () => this.commands());
    if (hasBackslash)
      refuse(this.found[foundBefore], 'shells differ on backslashes in `…`; use $(…) instead');
    this.at = close + 1;
  }

  private readHereDocuments(): void {
    const pending = this.hereDocuments;
    this.hereDocuments = [];
    for (const { delimiter, stripsTabs, pipeline } of pending) {
      const [start, foundBefore] = [this.at, this.found.length];
      for (; ; this.at = this.indexOf('\n') + 1) {
        if (this.at >= this.end) return this.unclosed('here-document');
        const text = this.line.slice(this.at, this.indexOf('\n'));
        if ((stripsTabs ? text.replace(/^\t+/, '') : text) === delimiter.text) break;
      }
      const [end, after] = [this.at, this.indexOf('\n') + 1];
      this.at = start;
      this.upTo(end, () => {
        if (/['"\\]/.test(this.line.slice(delimiter.start, delimiter.end))) this.literalDocument(delimiter);
        else while (this.at < this.end) this.quoted();
      });
      pipeline.fed ??= this.found[foundBefore];
      this.at = after;
    }
  }

  /** Nothing is expanded in it. To hold a reference it loses its quotes, and all else in it is escaped. */
  private literalDocument({ start, end, text }: Word): void {
    const foundBefore = this.found.length;
    const special: number[] = [];
    while (this.at < this.end)
      if (!this.mark('double') && /[$`\\]/.test(this.line[this.at++] ?? '')) special.push(this.at - 1);
    if (this.found.length === foundBefore) return;
    if (!/^\w[\w.-]*$/.test(text))
      refuse(this.found[foundBefore], 'end its here-document with a plain word, such as EOF');
    this.edit(start, end, text);
    for (const at of special) this.edit(at, at + 1, `\\${this.line[at]}`);
  }

  /** Passes over a mark, if one starts here. With `?`, a shell that lacks the variable stops, as in a container. */
  private mark(quotes: keyof typeof QUOTES): boolean {
    const mark = this.marks.get(this.at);
    if (!mark || (mark.onlyAsWord && quotes !== 'none')) return false;
    if ('mistake' in mark) refuseMistake(mark);
    if ('column' in mark) {
      const [before, after] = QUOTES[quotes];
      this.edit(mark.start, mark.end, `${before}\${${variableOf(mark.column)}?}${after}`);
      this.found.push(mark.typed);
    } else this.edit(mark.start, mark.end, mark.literal);
    this.add('column' in mark ? VALUE : mark.literal, mark.typed);
    this.at = mark.end;
    return true;
  }

  /** The shell may yet make sense of it, but not as it was read here. */
  private unclosed(what: string): void {
    if (this.hasPlaceholder)
      throw new BerthError('invalid', `the shell's line has a ${what} that is not closed`);
    this.at = this.end;
  }

  private nested(read: () => void): void {
    if (++this.depth > LIMITS.nesting)
      throw new BerthError('invalid', `the shell's line nests deeper than ${LIMITS.nesting} levels`);
    read();
    this.depth--;
  }

  private upTo(end: number, read: () => void): void {
    const [outerEnd, outerWord] = [this.end, this.word];
    [this.end, this.word] = [end, { ...outerWord }];
    this.nested(read);
    [this.end, this.word] = [outerEnd, outerWord];
  }

  private get next(): string {
    return this.line[this.at] ?? '';
  }

  private indexOf(text: string): number {
    const at = this.line.indexOf(text, this.at);
    return at < 0 ? this.end : Math.min(at, this.end);
  }

  private skip(text: string): boolean {
    const isNext = this.at + text.length <= this.end && this.line.startsWith(text, this.at);
    if (isNext) this.at += text.length;
    return isNext;
  }

  private take(): void {
    this.add(this.next);
    this.at++;
  }

  private add(text: string, typed = text): void {
    this.word.text += text;
    this.word.typed += typed;
  }

  private edit(start: number, end: number, text: string): void {
    this.edits.set(start, { start, end, text });
  }
}

/** Throws `invalid` for a placeholder in a place where its value would not stay text. */
export function rewriteLine(line: string, placeholders: Placeholders): string {
  return new LineReader(line, placeholders).rewrite();
}
