import { once } from 'node:events';

/** Control characters, and the marks that reorder or break a line. */
const UNSAFE = /[\p{Cc}\p{Bidi_Control}\u2028\u2029]/gu;
const SPELLED: Record<string, string> = { '\n': '\\n', '\r': '\\r', '\t': '\\t' };

function escaped(character: string): string {
  return SPELLED[character] ?? `\\u${character.charCodeAt(0).toString(16).padStart(4, '0')}`;
}

/** Someone's text as one line that cannot steer a terminal. */
export function plain(text: string): string {
  return text.replace(UNSAFE, escaped);
}

function plainLines(text: string): string {
  return `${text.split('\n').map(plain).join('\n')}\n`;
}

/** Waits for a slow reader, so that output never piles up in memory. */
export async function write(stream: NodeJS.WritableStream, data: string | Uint8Array): Promise<void> {
  if (!stream.write(data)) await once(stream, 'drain');
}

/** Lines for people, on standard output. */
export function print(text: string): Promise<void> {
  return write(process.stdout, plainLines(text));
}

let noteLineEnd = '\n';

/** A terminal in raw mode does not return to the left margin by itself. */
export function endNotesWith(lineEnd: '\n' | '\r\n'): void {
  noteLineEnd = lineEnd;
}

let noteSink: ((text: string) => void) | undefined;

/** Hands notes to whatever has taken over standard error, or takes them back. */
export function divertNotes(sink: typeof noteSink): void {
  noteSink = sink;
}

/** A remark on standard error, which scripts do not read. */
export function note(text: string): void {
  const lines = plainLines(`berth: ${text}`).replaceAll('\n', noteLineEnd);
  if (noteSink) noteSink(lines);
  else process.stderr.write(lines);
}

export function printJson(value: unknown): Promise<void> {
  return print(JSON.stringify(value, undefined, 2));
}

export function printJsonLine(value: unknown): Promise<void> {
  return print(JSON.stringify(value));
}
