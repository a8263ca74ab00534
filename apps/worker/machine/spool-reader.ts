// The worker's half of the files that ../keeper/Spool.pm describes.
import { closeSync, existsSync, openSync, readSync, statSync, truncateSync, unlinkSync } from 'node:fs';
import { LIMITS } from '#contracts';
import type { OutputChunk } from '../core/index.js';

const HEADER_BYTES = 25;
/** Release 0.1.0 wrote only the stream and the length, and all records to one file. */
const SHORT_HEADER_BYTES = 5;
const EMPTY = Buffer.alloc(0);

const streamOf = (record: Buffer): OutputChunk['stream'] => (record[0] === 1 ? 'stdout' : 'stderr');

export function removeFile(path: string): void {
  try {
    unlinkSync(path);
  } catch {
    // Most attempts leave only some of their files, or none.
  }
}

/** Reads the records of a file that may still grow. It is open only while there is more to read. */
class RecordFile {
  private descriptor: number | undefined;
  private position = 0;
  /** What has been read from `position` on. */
  private ahead = EMPTY;

  constructor(
    private readonly path: string,
    private readonly headerBytes: number,
  ) {}

  /** A record that is still being written is read once it is whole. */
  next(): Buffer | undefined {
    if (this.wholeRecordBytes() === 0) this.ahead = this.readAhead();
    const bytes = this.wholeRecordBytes();
    if (bytes === 0) return void this.close();
    const record = this.ahead.subarray(0, bytes);
    this.ahead = this.ahead.subarray(bytes);
    this.position += bytes;
    return record;
  }

  close(): void {
    if (this.descriptor !== undefined) closeSync(this.descriptor);
    this.descriptor = undefined;
    this.ahead = EMPTY;
  }

  private wholeRecordBytes(): number {
    const { ahead, headerBytes } = this;
    const dataBytes = ahead.length > headerBytes ? ahead.readUInt32BE(1) : 0;
    return dataBytes > 0 && headerBytes + dataBytes <= ahead.length ? headerBytes + dataBytes : 0;
  }

  private readAhead(): Buffer<ArrayBuffer> {
    try {
      const unreadBytes = (statSync(this.path, { throwIfNoEntry: false })?.size ?? 0) - this.position;
      if (unreadBytes <= 0) return EMPTY;
      this.descriptor ??= openSync(this.path, 'r');
      const block = Buffer.allocUnsafe(Math.min(unreadBytes, this.headerBytes + LIMITS.blobBytes));
      return block.subarray(0, readSync(this.descriptor, block, 0, block.length, this.position));
    } catch {
      return EMPTY;
    }
  }
}

/** Reads one attempt's output. */
export interface SpoolReader {
  read(): OutputChunk | undefined;
  release(index: number): void;
  /** Deletes its files, read or not. */
  discard(): void;
}

export class SegmentReader implements SpoolReader {
  /** The first index of each segment that has been read to its end, and is not deleted yet. */
  private readonly passed: number[] = [];
  private current: { first: number; file: RecordFile } | undefined;
  private nextIndex = 0;
  private releasedIndex = -1;

  constructor(
    private readonly prefix: string,
    /** The first indexes of the segments that are there now, in order. */
    private readonly list: () => number[],
    /** Those known to follow the current one. An earlier worker may have deleted the first. */
    private later = [0],
  ) {}

  read(): OutputChunk | undefined {
    do {
      const record = this.current?.file.next();
      if (!record) continue;
      const index = record.readUInt32BE(5);
      this.nextIndex = index + 1;
      const [offset, atMs] = [record.readDoubleBE(9), record.readDoubleBE(17)];
      return { index, stream: streamOf(record), offset, atMs, data: record.subarray(HEADER_BYTES) };
    } while (this.enterNextSegment());
    return undefined;
  }

  release(index: number): void {
    const { passed, current } = this;
    this.releasedIndex = Math.max(this.releasedIndex, index);
    while (current && passed[0] !== undefined && (passed[1] ?? current.first) <= this.releasedIndex + 1) {
      const path = this.pathOf(passed[0]);
      passed.shift();
      try {
        // The keeper holds it open. This frees its room, and tells the keeper that nobody deleted it by mistake.
        truncateSync(path);
      } catch {
        // The keeper writes a missing one again.
      }
      removeFile(path);
    }
  }

  discard(): void {
    const hasUnread = this.read() !== undefined;
    this.current?.file.close();
    const known = this.current ? [...this.passed, this.current.first] : [];
    for (const first of hasUnread ? this.list() : known) removeFile(this.pathOf(first));
  }

  /** A segment is complete once the next one exists. The two leave a gap only if the machine went down. */
  private enterNextSegment(): boolean {
    const { current, nextIndex } = this;
    const follows = current && nextIndex > current.first && existsSync(this.pathOf(nextIndex));
    const first = follows ? nextIndex : this.later[0];
    if (first === undefined) return false;
    if (current) this.passed.push(current.first);
    this.later = this.later.filter((each) => each > first);
    this.current = { first, file: new RecordFile(this.pathOf(first), HEADER_BYTES) };
    this.release(this.releasedIndex);
    return true;
  }

  private pathOf(first: number): string {
    return `${this.prefix}.${first}.segment`;
  }
}

/** For the one file that a keeper of release 0.1.0 writes. */
export class SingleFileReader implements SpoolReader {
  private readonly file: RecordFile;
  private readonly offsets = { stdout: 0, stderr: 0 };
  private nextIndex = 0;

  constructor(private readonly path: string) {
    this.file = new RecordFile(path, SHORT_HEADER_BYTES);
  }

  read(): OutputChunk | undefined {
    const record = this.file.next();
    if (!record) return undefined;
    const [stream, data] = [streamOf(record), record.subarray(SHORT_HEADER_BYTES)];
    const offset = this.offsets[stream];
    this.offsets[stream] += data.length;
    return { index: this.nextIndex++, stream, offset, data };
  }

  release(): void {
    // The file is at most 16 MB, and goes with the attempt.
  }

  discard(): void {
    this.file.close();
    removeFile(this.path);
  }
}
