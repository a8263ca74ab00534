import { randomUUID } from 'node:crypto';
import { closeSync, openSync, readSync, unlinkSync, writeFileSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { BerthError } from '#contracts';

const PIECE_BYTES = 256 * 1024;
/** Less than this is not worth a file. */
const SMALL_BYTES = 8 * 1024;

/** The memory that several backlogs share. */
export class Allowance {
  leftBytes: number;

  constructor(private readonly totalBytes = 32 * 1024 * 1024) {
    this.leftBytes = totalBytes;
  }

  get isLow(): boolean {
    return this.leftBytes < this.totalBytes / 2;
  }
}

function openNamelessFile(): number {
  const path = join(tmpdir(), `berth-${randomUUID()}`);
  const descriptor = openSync(path, 'wx+', 0o600);
  unlinkSync(path);
  return descriptor;
}

/** The start of a line that cannot be printed yet. It moves to a temporary file when memory is short. */
export class Backlog {
  /** Its end, which is in memory. Latin-1 maps every byte to itself, and a string costs less than a buffer. */
  recent = '';
  private file?: number;
  private fileBytes = 0;

  constructor(private readonly allowance: Allowance) {}

  get length(): number {
    return this.fileBytes + this.recent.length;
  }

  add(bytes: Buffer): void {
    this.setRecent(this.recent + bytes.toString('latin1'));
    if (this.allowance.leftBytes >= 0 || this.recent.length < SMALL_BYTES) return;
    try {
      writeFileSync((this.file ??= openNamelessFile()), this.recent, 'latin1');
    } catch (error) {
      const cause = (error as Error).message;
      throw new BerthError('failed', `cannot keep a long line in ${tmpdir()} (TMPDIR): ${cause}`);
    }
    this.fileBytes += this.recent.length;
    this.setRecent('');
  }

  /** Gives all of it, and leaves it empty. */
  *take(): Generator<Buffer> {
    for (let at = 0; this.file !== undefined && at < this.fileBytes; at += PIECE_BYTES) {
      const piece = Buffer.allocUnsafe(PIECE_BYTES);
      yield piece.subarray(0, readSync(this.file, piece, 0, PIECE_BYTES, at));
    }
    for (let at = 0; at < this.recent.length; at += PIECE_BYTES)
      yield Buffer.from(this.recent.slice(at, at + PIECE_BYTES), 'latin1');
    this.clear();
  }

  clear(): void {
    if (this.file !== undefined) closeSync(this.file);
    this.file = undefined;
    this.fileBytes = 0;
    this.setRecent('');
  }

  private setRecent(text: string): void {
    this.allowance.leftBytes += this.recent.length - text.length;
    this.recent = text;
  }
}
