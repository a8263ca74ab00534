import { createReadStream, statSync } from 'node:fs';
import { BerthError, isStoredEvent, LIMITS, type LedgerEntry, type StoredEvent } from '#contracts';
import type { Line, Source } from './source.js';

const READ_BYTES = 256 * 1024;
const LONGEST_LINE = 8 * LIMITS.specBytes;

class FileEntry implements LedgerEntry {
  readonly position: number;

  constructor(
    private readonly event: StoredEvent,
    readonly hash: string,
  ) {
    this.position = event.position;
  }

  /** Stored text is what JSON.stringify wrote, so writing the event again gives it back, however the line was spaced. */
  get text(): string {
    return JSON.stringify(this.event);
  }
}

/** A line's event, or what is wrong with it. */
function parseLine(line: string): Line | string {
  let value: unknown;
  try {
    value = JSON.parse(line);
  } catch {
    return 'is not JSON';
  }
  const { hash, store = 'ledger', ...event } = (value ?? {}) as Record<string, unknown>;
  if (!isStoredEvent(event)) return 'is not an event; upgrade Berth if a later release wrote it';
  if (typeof hash !== 'string') return 'has no hash; make the file with "berth audit export"';
  if (store !== 'ledger' && store !== 'autoscaler') return 'names an unknown store';
  return { store, event, entry: new FileEntry(event, hash) };
}

/** `-` is standard input. */
export function fileSource(file: string): Source {
  return {
    live: false,
    async *read({ scaling }, advance) {
      const totalBytes = file === '-' ? 0 : statSync(file).size;
      const decoder = new TextDecoder();
      let rest = '';
      let lineNumber = 0;
      let position = 0;
      let readBytes = 0;
      const refuse = (cause: string): never => {
        throw new BerthError(
          'malformed',
          `${file}, line ${lineNumber}, where position ${position + 1} is due: ${cause}`,
        );
      };
      const parseAll = (texts: string[]): Line[] =>
        texts.flatMap((text) => {
          lineNumber++;
          if (text.trim() === '') return [];
          const line = parseLine(text);
          if (typeof line === 'string') return refuse(line);
          if (line.store === 'ledger') position = line.entry.position;
          return line.store === 'ledger' || scaling !== 'no' ? line : [];
        });

      const input = file === '-' ? process.stdin : createReadStream(file, { highWaterMark: READ_BYTES });
      for await (const chunk of input as AsyncIterable<Buffer>) {
        const texts = (rest + decoder.decode(chunk, { stream: true })).split('\n');
        rest = texts.pop() ?? '';
        readBytes += chunk.length;
        if (totalBytes > 0) advance(readBytes / totalBytes);
        yield parseAll(texts);
        if (rest.length > LONGEST_LINE) refuse('the next line is longer than any event');
      }
      yield parseAll([rest + decoder.decode()]);
      if (position === 0) throw new BerthError('invalid', `${file}: holds no ledger events`);
    },
  };
}
