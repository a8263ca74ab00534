import type { LogChunk } from '#client';

/** The page of one attempt's output, of both streams, that follows a cursor. */
export type ReadAttempt = (attempt: { task: number; number: number }, after: number) => Promise<LogChunk[]>;

/** Each is under a megabyte. A gang can rerun thousands of tasks at once. */
const MAX_KEPT_BYTES = 32 * 1024 * 1024;

/** The pages that readers hold, least recently fetched first. */
export class KeptPages {
  private readonly sizes = new Map<EarlierOutput, number>();
  private totalBytes = 0;

  constructor(
    readonly read: ReadAttempt,
    private readonly maxBytes = MAX_KEPT_BYTES,
  ) {}

  add(reader: EarlierOutput, bytes: number): void {
    this.remove(reader);
    for (const other of this.sizes.keys()) {
      if (this.totalBytes + bytes <= this.maxBytes) break;
      other.forget();
    }
    this.sizes.set(reader, bytes);
    this.totalBytes += bytes;
  }

  remove(reader: EarlierOutput): void {
    this.totalBytes -= this.sizes.get(reader) ?? 0;
    this.sizes.delete(reader);
  }
}

/** Reads one stream of an earlier attempt again from the cluster, front to back. */
export class EarlierOutput {
  /** Last first. */
  private chunks: LogChunk[] = [];
  private after: number;

  constructor(
    private readonly pages: KeptPages,
    private readonly first: Pick<LogChunk, 'task' | 'number' | 'stream' | 'cursor'>,
  ) {
    this.after = first.cursor - 1;
  }

  /** Some bytes from this offset on, or nothing if the cluster no longer has them. */
  async from(offset: number): Promise<Uint8Array | undefined> {
    for (;;) {
      const chunk = this.chunks.at(-1);
      if (!chunk) {
        if (await this.fetch()) continue;
        return undefined;
      }
      const { stream, offset: start = Infinity, data, cursor } = chunk;
      if (stream === this.first.stream && offset < start + data.length)
        return offset < start ? undefined : data.subarray(offset - start);
      this.after = cursor;
      this.chunks.pop();
    }
  }

  /** Lets go of its page, which is fetched again if it is needed. */
  forget(): void {
    this.chunks = [];
    this.pages.remove(this);
  }

  private async fetch(): Promise<boolean> {
    this.chunks = (await this.pages.read(this.first, this.after)).toReversed();
    this.pages.add(
      this,
      this.chunks.reduce((sum, { data }) => sum + data.length, 0),
    );
    return this.chunks.length > 0;
  }
}
