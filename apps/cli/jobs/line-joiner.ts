import { stripVTControlCharacters } from 'node:util';
import { plain } from '../output/print.js';
import { Backlog, type Allowance } from './backlog.js';

/**
 * `single`: one task's bytes pass at once. `pipe`: several tasks' lines pass whole, and so does each state of a line
 * that is redrawn with `\r`. `terminal`: only whole lines pass, and the unfinished ones are there to be shown live.
 */
export type JoinMode = 'single' | 'pipe' | 'terminal';

interface OpenLine {
  held: Backlog;
  /** For the start of what is held. */
  label: string;
  /** It has a carriage return, so it is a progress bar or ends in CRLF. */
  isRedrawn?: boolean;
  /** Part of it was printed, and then ended with a newline of ours to let another task print. */
  isBroken?: boolean;
}

const [NEWLINE, RETURN] = [0x0a, 0x0d];
const LINE_END = Buffer.from('\n');
/** More than any state of a progress bar takes. */
const STATE_BYTES = 2048;
/** A label follows a line's end, or a return to its start. */
const STARTS = /\n(?=[^])|\r(?=[^\r\n])/g;

/** Turns the chunks that tasks write to one stream into what is printed. */
export class LineJoiner {
  private readonly open = new Map<number, OpenLine>();
  /** The line that the printed text ends inside. */
  private unfinished?: OpenLine;
  private lastByte = NEWLINE;
  /** Redrawn lines that hold a state, and whether `stalled` has seen it. */
  private readonly waiting = new Map<OpenLine, boolean>();

  constructor(
    private readonly mode: JoinMode,
    private readonly allowance: Allowance,
  ) {}

  *push(task: number, bytes: Buffer, label = ''): Generator<Buffer> {
    const line = this.open.get(task) ?? { held: new Backlog(this.allowance), label };
    if (line.isBroken) bytes = this.withoutLineEnd(line, bytes);
    const end = this.printableLength(line, bytes);
    if (end > 0) {
      for (const piece of line.held.take()) yield* this.print(line, piece, line.label);
      yield* this.print(line, bytes.subarray(0, end), label);
    }
    if (line.held.length === 0) line.label = label;
    line.held.add(bytes.subarray(end));
    const start = bytes.lastIndexOf(NEWLINE) + 1;
    line.isRedrawn = (start === 0 && line.isRedrawn) || bytes.includes(RETURN, start);
    if (this.mode === 'terminal' && line.isRedrawn) this.forgetOverwritten(line);
    if (this.mode === 'pipe' && line.isRedrawn) this.waiting.set(line, false);
    else this.waiting.delete(line);
    if (line.held.length > 0 || line.isBroken || this.unfinished === line) this.open.set(task, line);
    else this.open.delete(task);
  }

  /** Ends the line that a task has left open, if any. */
  *endLine(task: number): Generator<Buffer> {
    const line = this.open.get(task);
    if (line) yield* this.push(task, LINE_END, line.label);
  }

  hasOpenLine(task: number): boolean {
    return this.open.has(task);
  }

  /** Most bars write the `\r` before each state, so nothing ends the latest. This gives those unchanged since the last call. */
  *stalled(): Generator<Buffer> {
    for (const [line, wasSeen] of this.waiting) {
      if (wasSeen) this.waiting.delete(line);
      else this.waiting.set(line, true);
      if (!wasSeen || line.held.length > STATE_BYTES || !/[^\r]/.test(line.held.recent)) continue;
      for (const piece of line.held.take()) yield* this.print(line, piece, line.label);
    }
  }

  /** The tasks that have an unfinished line to show live. */
  liveTasks(): number[] {
    return this.mode === 'terminal' ? [...this.open.keys()] : [];
  }

  /** A task's unfinished line, as a terminal would leave it. */
  liveLine(task: number): string {
    const { held, label = '' } = this.open.get(task) ?? {};
    const text = Buffer.from(held?.recent.slice(-STATE_BYTES) ?? '', 'latin1').toString();
    const state = stripVTControlCharacters(text).split('\r').findLast(Boolean) ?? '';
    return label + plain(state.replaceAll('\t', ' '));
  }

  private printableLength({ held }: OpenLine, bytes: Buffer): number {
    if (this.mode === 'single') return bytes.length;
    const wholeLines = bytes.lastIndexOf(NEWLINE) + 1;
    if (this.mode === 'terminal') return wholeLines;
    // Stopping after a return does no harm to CRLF: the newline that may be put there stands for the line's own.
    const states = bytes.lastIndexOf(RETURN) + 1;
    if (states <= wholeLines) return wholeLines;
    const hasText = (byte: number): boolean => byte !== RETURN;
    const endsState =
      bytes.subarray(wholeLines, states).some(hasText) ||
      (wholeLines === 0 && (held.length > STATE_BYTES || /[^\r]/.test(held.recent)));
    return endsState ? states : wholeLines;
  }

  /** A broken line has had its newline already. */
  private withoutLineEnd(line: OpenLine, bytes: Buffer): Buffer {
    if (line.held.length > 1) return bytes;
    const [ending] = /^\r?\n/.exec(line.held.recent + bytes.toString('latin1', 0, 2)) ?? [];
    if (!ending) return bytes;
    const rest = bytes.subarray(ending.length - line.held.length);
    line.held.clear();
    line.isBroken = line.isRedrawn = false;
    return rest;
  }

  private forgetOverwritten({ held }: OpenLine): void {
    const { recent } = held;
    if (recent.length <= 2 * STATE_BYTES) return;
    // The last state stays, and so do those just before it, since the last may only reset a colour.
    const from = recent.lastIndexOf('\r', recent.length - STATE_BYTES);
    if (from <= 0) return;
    held.clear();
    held.add(Buffer.from(recent.slice(from), 'latin1'));
  }

  private *print(line: OpenLine, bytes: Buffer, label: string): Generator<Buffer> {
    if (this.unfinished && this.unfinished !== line) {
      this.unfinished.isBroken = true;
      this.lastByte = NEWLINE;
      yield LINE_END;
    }
    const before = String.fromCharCode(this.lastByte);
    this.lastByte = bytes.at(-1) ?? this.lastByte;
    this.unfinished = this.lastByte === NEWLINE ? undefined : line;
    line.isBroken = false;
    if (!label) return yield bytes;
    yield Buffer.from((before + bytes.toString('latin1')).replace(STARTS, `$&${label}`).slice(1), 'latin1');
  }
}
