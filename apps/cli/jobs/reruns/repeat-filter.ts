/**
 * Keeps a rerun from delivering again what an earlier attempt delivered.
 *
 * Skipping as many bytes as were delivered would lose the output of a rerun that resumes from a checkpoint, and keeping
 * those bytes would take as much memory as they do. So the earlier attempt is read again from the cluster, and the two
 * are compared as the rerun's bytes arrive. Only the line being compared is held: it is delivered whole if it turns
 * out to differ, and all after it passes. Where the cluster has cut the earlier output, a digest of each block stands
 * in for it, and a difference shows once its block is complete.
 */
import { createHash, type Hash } from 'node:crypto';
import type { LogChunk } from '#client';
import { Backlog, type Allowance } from '../backlog.js';
import { EarlierOutput, type KeptPages } from './earlier-output.js';

const NEWLINE = 0x0a;
export const BLOCK_BYTES = 256 * 1024;
/** Data with a longer line is not text, and needs no line's start. */
const MAX_LINE_BYTES = 64 * 1024 * 1024;

/** What one attempt wrote to one stream. The cluster never cuts the first block, so that needs no digest. */
class Written {
  length = 0;
  readonly first: ConstructorParameters<typeof EarlierOutput>[1];
  private digests?: string[];
  private hash?: Hash;

  constructor({ task, number, stream, cursor }: LogChunk) {
    this.first = { task, number, stream, cursor };
  }

  get leftInBlock(): number {
    return BLOCK_BYTES - (this.length % BLOCK_BYTES);
  }

  add(bytes: Buffer): void {
    while (bytes.length > 0) {
      const piece = bytes.subarray(0, this.leftInBlock);
      bytes = bytes.subarray(piece.length);
      const block = Math.floor(this.length / BLOCK_BYTES);
      this.length += piece.length;
      if (block === 0) continue;
      (this.hash ??= createHash('sha256')).update(piece);
      if (this.leftInBlock < BLOCK_BYTES) continue;
      (this.digests ??= [])[block] = this.hash.digest('binary');
      this.hash = undefined;
    }
  }

  /** Of the block that holds the byte before this offset, as far as it is written. */
  digestBefore(offset: number): string | undefined {
    const block = Math.floor((offset - 1) / BLOCK_BYTES);
    return block === 0 ? undefined : (this.digests?.[block] ?? this.hash?.copy().digest('binary'));
  }
}

interface Comparison {
  earlier: Written;
  stored: EarlierOutput;
  /** The start of the present line, which is the same in both. */
  line: Backlog;
  /** What follows that, and awaits the end of its block. */
  unchecked: Buffer[];
}

export interface Unrepeated {
  /** Read these before the next chunk is passed. */
  pieces: Iterable<Buffer>;
  /** That attempt's number, when the pieces do not continue what it delivered, but start again from a line of it. */
  differsFrom?: number;
}

function* heldThen({ line, unchecked }: Comparison, rest: Buffer): Generator<Buffer> {
  yield* line.take();
  yield* unchecked;
  yield rest;
}

/** For one stream of one task. */
export class RepeatFilter {
  private current?: Written;
  private comparison?: Comparison;

  constructor(
    private readonly pages: KeptPages,
    private readonly allowance: Allowance,
  ) {}

  async pass(chunk: LogChunk, bytes: Buffer): Promise<Unrepeated> {
    const current = this.writtenBy(chunk);
    if (!current) return { pieces: [bytes] };
    const { comparison } = this;
    let isSame = !chunk.missingBytes;
    while (comparison && isSame && bytes.length > 0 && current.length < comparison.earlier.length) {
      const step = await this.compare(comparison, current, bytes);
      bytes = bytes.subarray(step.length);
      ({ isSame } = step);
    }
    const unrepeated = comparison && !isSame ? this.differ(comparison, bytes) : undefined;
    if (comparison && isSame && current.length === comparison.earlier.length) this.stopComparing();
    current.length += chunk.missingBytes ?? 0;
    current.add(bytes);
    return unrepeated ?? { pieces: [bytes] };
  }

  /** For when this attempt, the task's last, has given all. It differs if it stopped short of an earlier one. */
  end(number: number): Unrepeated | undefined {
    const { current, comparison } = this;
    if (!current) return undefined;
    if (comparison && current.first.number === number) return this.differ(comparison, Buffer.alloc(0));
    this.stopComparing();
    const from = (comparison?.earlier ?? current).first.number;
    return from < number ? { pieces: [], differsFrom: from } : undefined;
  }

  /** Nothing for a straggler of an attempt that has been succeeded. */
  private writtenBy(chunk: LogChunk): Written | undefined {
    const latest = this.current?.first.number ?? 0;
    if (chunk.number <= latest) return chunk.number === latest ? this.current : undefined;
    // An attempt that only repeated another delivered nothing, so the next is compared with that other.
    const earlier = this.comparison?.earlier ?? this.current;
    this.stopComparing();
    if (earlier) {
      const stored = new EarlierOutput(this.pages, earlier.first);
      this.comparison = { earlier, stored, line: new Backlog(this.allowance), unchecked: [] };
    }
    return (this.current = new Written(chunk));
  }

  /** Takes in the first `length` of the bytes. */
  private async compare(
    comparison: Comparison,
    current: Written,
    bytes: Buffer,
  ): Promise<{ length: number; isSame: boolean }> {
    const { earlier, stored, unchecked } = comparison;
    const known = unchecked.length > 0 ? undefined : await stored.from(current.length);
    const span = Math.min(known?.length ?? current.leftInBlock, earlier.length - current.length);
    const piece = bytes.subarray(0, span);
    if (known) {
      const isSame = piece.equals(known.subarray(0, piece.length));
      const same = isSame
        ? piece
        : piece.subarray(
            0,
            piece.findIndex((byte, at) => byte !== known[at]),
          );
      current.add(same);
      this.skip(comparison, same);
      return { length: same.length, isSame };
    }
    current.add(piece);
    // A copy, since a slice would keep its whole page in memory.
    unchecked.push(Buffer.from(piece));
    if (piece.length < span) return { length: piece.length, isSame: true };
    const digest = current.digestBefore(current.length);
    const isSame = digest !== undefined && digest === earlier.digestBefore(current.length);
    if (isSame) for (const same of unchecked.splice(0)) this.skip(comparison, same);
    return { length: piece.length, isSame };
  }

  private skip({ line }: Comparison, same: Buffer): void {
    const start = same.lastIndexOf(NEWLINE) + 1;
    if (start > 0 || line.length > MAX_LINE_BYTES) line.clear();
    line.add(same.subarray(start));
  }

  private differ(comparison: Comparison, rest: Buffer): Unrepeated {
    comparison.stored.forget();
    this.comparison = undefined;
    return { pieces: heldThen(comparison, rest), differsFrom: comparison.earlier.first.number };
  }

  private stopComparing(): void {
    this.comparison?.stored.forget();
    this.comparison?.line.clear();
    this.comparison = undefined;
  }
}
