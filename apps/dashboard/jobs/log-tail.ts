import type { LogChunk } from '#client';

export const KEPT_LINES = 1000;
const LINE_LENGTH = 2000;
/** A terminal's colour and cursor codes. */
// eslint-disable-next-line no-control-regex
const ESCAPES = /\x1b\[[\d;?]*[A-Za-z]/g;

export interface Line {
  id: number;
  task: number;
  stream: LogChunk['stream'];
  text: string;
}

/** As a terminal would leave it: a progress bar that rewrites its line shows only its last state. */
export function shownText({ text }: Line): string {
  return text.replace(ESCAPES, '').split('\r').findLast(Boolean) ?? '';
}

/** The last lines of a job's output. A chunk can end inside a line, or inside a character. */
export class LogTail {
  lines: Line[] = [];
  private count = 0;
  /** Streams whose last chunk ended inside a line. */
  private readonly open = new Map<string, { decoder: TextDecoder; line: Line }>();

  get isCut(): boolean {
    return this.count > this.lines.length;
  }

  add({ attempt, task, stream, data }: LogChunk): void {
    const key = `${attempt} ${stream}`;
    const { decoder = new TextDecoder(), line: unfinished } = this.open.get(key) ?? {};
    this.open.delete(key);
    const endsLine = data.at(-1) === 0x0a;
    const parts = decoder.decode(data, { stream: true }).split('\n');
    if (endsLine) parts.pop();

    let line = unfinished && unfinished.id >= (this.lines[0]?.id ?? 0) ? unfinished : undefined;
    for (const [index, part] of parts.entries()) {
      if (!line || index > 0) this.lines.push((line = { id: this.count++, task, stream, text: '' }));
      const text = line.text + part;
      const rewritten = text.slice(text.lastIndexOf('\r', text.length - 3) + 1);
      line.text = rewritten.length > LINE_LENGTH ? `${rewritten.slice(0, LINE_LENGTH)}…` : rewritten;
    }
    if (line && !endsLine) this.open.set(key, { decoder, line });
    if (this.open.size > KEPT_LINES) this.open.delete(this.open.keys().next().value ?? '');
    this.lines = this.lines.slice(-KEPT_LINES);
  }
}
