import type { LogChunk } from '#client';

export interface Output {
  stream: LogChunk['stream'];
  bytes: Buffer;
}

interface OpenLine extends Output {
  task: number;
}

const NEWLINE = Buffer.from('\n');
/** Past either bound a line is ended early. */
const MAX_LINE_BYTES = 1024 * 1024;
const MAX_HELD_BYTES = 32 * 1024 * 1024;
/** Roughly what an entry costs beyond its bytes. */
const ENTRY_BYTES = 512;

/** Turns the interleaved chunks of many tasks into whole lines. */
export class LineJoiner {
  /** Least recently written first. */
  private readonly open = new Map<string, OpenLine>();
  private heldBytes = 0;

  constructor(private readonly labelled: (stream: Output['stream']) => boolean) {}

  *push({ attempt, stream, task, data }: LogChunk): Generator<Output> {
    const key = `${attempt} ${stream}`;
    const bytes = Buffer.concat([this.take(key)?.bytes ?? Buffer.alloc(0), Buffer.from(data)]);
    const end = bytes.lastIndexOf(NEWLINE) + 1;
    if (end > 0) yield this.lines({ stream, task, bytes: bytes.subarray(0, end) });
    if (end === bytes.length) return;
    // A copy of its own, since a slice would keep the whole chunk in memory.
    const rest = Buffer.from(new Uint8Array(bytes.subarray(end)).buffer);
    this.open.set(key, { stream, task, bytes: rest });
    this.heldBytes += rest.length + ENTRY_BYTES;
    if (rest.length > MAX_LINE_BYTES) yield* this.close(key);
    if (this.heldBytes > MAX_HELD_BYTES) yield* this.flush(MAX_HELD_BYTES / 2);
  }

  /** Ends the lines that tasks left open. */
  *flush(keptBytes = 0): Generator<Output> {
    for (const key of this.open.keys()) {
      if (this.heldBytes <= keptBytes) return;
      yield* this.close(key);
    }
  }

  private take(key: string): OpenLine | undefined {
    const line = this.open.get(key);
    if (line) this.heldBytes -= line.bytes.length + ENTRY_BYTES;
    this.open.delete(key);
    return line;
  }

  private *close(key: string): Generator<Output> {
    const line = this.take(key);
    if (line) yield this.lines({ ...line, bytes: Buffer.concat([line.bytes, NEWLINE]) });
  }

  private lines({ stream, task, bytes }: OpenLine): Output {
    if (!this.labelled(stream)) return { stream, bytes };
    // Latin-1 maps every byte to itself.
    const text = bytes.toString('latin1').replace(/[^\n]*\n/g, `[${task}] $&`);
    return { stream, bytes: Buffer.from(text, 'latin1') };
  }
}
