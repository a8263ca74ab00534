import { createReadStream } from 'node:fs';
import { stat } from 'node:fs/promises';
import { pipeline, type Readable } from 'node:stream';
import { createGunzip } from 'node:zlib';
import { formatBytes, formatCause } from '#contracts';
import { encodingOf } from '#manifests';
import { invalidAt } from '../invalid-at.js';

const MAX_LOG_BYTES = 64 * 2 ** 30;
export const MAX_LINE_LENGTH = 2 ** 20;

/** Enough for the marks of gzip and of UTF-16. */
const MARK_BYTES = 2;
const GZIP_MARK = '1f8b';

export interface LogFile {
  /** For messages. */
  readonly label: string;
  /** Gives `see` each line that is not blank, with its number from 1. */
  readLines(see: (text: string, line: number) => void): Promise<void>;
}

export const labelOf = (path: string): string => (path === '-' ? 'standard input' : path);

/** `-` is standard input. `advance` is told the share that is read, where the size is known. */
export function logFile(path: string, advance: (share: number) => void = () => undefined): LogFile {
  const label = labelOf(path);
  async function* stored(): AsyncGenerator<Buffer> {
    const totalBytes = path === '-' ? 0 : (await stat(path)).size;
    let readBytes = 0;
    for await (const chunk of (path === '-' ? process.stdin : createReadStream(path)) as Readable) {
      readBytes += (chunk as Buffer).length;
      if (totalBytes > 0) advance(readBytes / totalBytes);
      yield chunk as Buffer;
    }
  }
  return {
    label,
    async readLines(see) {
      try {
        await splitLines(await unpacked(stored()), label, see);
      } catch (error) {
        const { code = '', syscall } = error as NodeJS.ErrnoException;
        if (code.startsWith('Z_')) throw invalidAt(label, `is a damaged gzip file: ${formatCause(error)}`);
        throw syscall ? invalidAt(label, formatCause(error)) : error;
      }
    },
  };
}

/** The first bytes of a stream, and the whole stream with them. */
async function peek(chunks: AsyncIterable<Buffer>): Promise<[start: Buffer, whole: AsyncIterable<Buffer>]> {
  const rest = chunks[Symbol.asyncIterator]();
  let start = Buffer.alloc(0);
  while (start.length < MARK_BYTES) {
    const next = await rest.next();
    if (next.done) break;
    start = Buffer.concat([start, next.value]);
  }
  async function* whole(): AsyncGenerator<Buffer> {
    try {
      yield start;
      yield* { [Symbol.asyncIterator]: () => rest };
    } finally {
      await rest.return?.();
    }
  }
  return [start, whole()];
}

async function unpacked(chunks: AsyncIterable<Buffer>): Promise<AsyncIterable<Buffer>> {
  const [start, whole] = await peek(chunks);
  // An error of either stream reaches whoever reads the last.
  return start.toString('hex', 0, MARK_BYTES) === GZIP_MARK
    ? pipeline(whole, createGunzip(), () => undefined)
    : whole;
}

async function splitLines(
  chunks: AsyncIterable<Buffer>,
  label: string,
  see: (text: string, line: number) => void,
): Promise<void> {
  const [start, whole] = await peek(chunks);
  // Bytes that are not UTF-8 are tolerated: they come in job names and comments, which are not read.
  const decoder = new TextDecoder(encodingOf(start));
  let line = 0;
  let readBytes = 0;
  let rest = '';
  const refuse = (cause: string): never => {
    throw invalidAt(label, cause);
  };
  const seeAll = (texts: string[]): void => {
    for (const text of texts) {
      line++;
      if (text.trim()) see(text, line);
    }
  };
  for await (const chunk of whole) {
    const text = decoder.decode(chunk, { stream: true });
    if (readBytes === 0 && text.includes('\0')) refuse('is not text; unpack it first, unless it is gzip');
    readBytes += chunk.length;
    if (readBytes > MAX_LOG_BYTES) refuse(`is over the limit of ${formatBytes(MAX_LOG_BYTES)}`);
    // A CR at the end may be the first half of a CRLF.
    const texts = (rest + text).split(/\r\n|\n|\r(?!$)/);
    rest = texts.pop() ?? '';
    seeAll(texts);
    if (rest.length > MAX_LINE_LENGTH)
      refuse(`line ${line + 1} is longer than ${formatBytes(MAX_LINE_LENGTH)}`);
  }
  seeAll([rest + decoder.decode()]);
}
