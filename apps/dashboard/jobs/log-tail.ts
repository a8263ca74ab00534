import type { LogChunk } from '#client';
import { formatBytes } from '#contracts';

export const KEPT_LINES = 1000;
const LINE_LENGTH = 2000;
/** A terminal's colour and cursor codes, of which the last may be unfinished. */
// eslint-disable-next-line no-control-regex
const ESCAPES = /\x1b(?:\[[\d;?]*(?:[A-Za-z]|$)|$)/g;

export interface Line {
  id: number;
  task: number;
  /** A `remark` is ours, and not the task's. */
  kind: LogChunk['stream'] | 'remark';
  text: string;
}

const visible = (text: string): string => text.replace(ESCAPES, '');

/** As a terminal would leave it: a progress bar that rewrites its line shows only its last state. */
export function shownText({ text }: Line): string {
  return visible(text).split('\r').findLast(Boolean) ?? '';
}

/** Without the states that are overwritten, and no longer than is worth showing. */
function shortened(text: string): string {
  const states = text.split('\r');
  const [state = '', ...later] = states.slice(Math.max(0, states.findLastIndex(visible)));
  const start = state.length > LINE_LENGTH ? `${state.slice(0, LINE_LENGTH)}…` : state;
  return [start, ...later.slice(-1)].join('\r');
}

/** The last lines of a job's output. A chunk can end inside a line, or inside a character. */
export class LogTail {
  lines: Line[] = [];
  private count = 0;
  private startsLate = false;
  /** Streams whose last chunk ended inside a line. */
  private readonly open = new Map<string, { decoder: TextDecoder; line: Line }>();
  /** The later attempts that have been announced. */
  private readonly reruns = new Set<string>();

  get isCut(): boolean {
    return this.startsLate || this.count > this.lines.length;
  }

  add(chunks: LogChunk[]): void {
    this.lines = [...this.lines];
    for (const chunk of chunks) this.addChunk(chunk);
  }

  private addChunk({ attempt, task, number, stream, offset = 0, missingBytes, data }: LogChunk): void {
    const key = `${attempt} ${stream}`;
    const addLine = (kind: Line['kind'], text = ''): Line => {
      const line = { id: this.count++, task, kind, text };
      this.lines.push(line);
      return line;
    };
    if (this.count === 0) this.startsLate = offset > (missingBytes ?? 0);
    if (number > 1 && !this.reruns.has(attempt)) {
      this.reruns.add(attempt);
      addLine('remark', `Attempt ${number}`);
    }
    if (missingBytes) addLine('remark', `${formatBytes(missingBytes)} of ${stream} is missing here`);

    const { decoder = new TextDecoder(), line: unfinished } = (!missingBytes && this.open.get(key)) || {};
    this.open.delete(key);
    const endsLine = data.at(-1) === 0x0a;
    const parts = decoder.decode(data, { stream: true }).split('\n');
    if (endsLine) parts.pop();
    const skipped = Math.max(0, parts.length - KEPT_LINES);
    this.count += skipped;
    if (skipped > 0) this.lines = [];

    let line = unfinished && unfinished.id >= (this.lines[0]?.id ?? Infinity) ? unfinished : undefined;
    for (const [index, part] of parts.slice(skipped).entries()) {
      if (!line || index > 0) line = addLine(stream);
      line.text = shortened(line.text + part);
    }
    if (line && !endsLine) this.open.set(key, { decoder, line });
    for (const kept of [this.open, this.reruns])
      if (kept.size > KEPT_LINES) kept.delete(kept.keys().next().value ?? '');
    this.lines.splice(0, this.lines.length - KEPT_LINES);
  }
}
