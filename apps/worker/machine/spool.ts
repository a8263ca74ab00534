import { closeSync, openSync, readdirSync, readSync, statSync, unlinkSync } from 'node:fs';
import { join, parse } from 'node:path';
import { id, LIMITS } from '#contracts';
import type { OutputChunk } from '../core/index.js';
import { decodeLine, type KeeperResult } from './keeper/protocol.js';
import { readText } from './read-text.js';

const HEADER_BYTES = 5;

function unlink(path: string): void {
  try {
    unlinkSync(path);
  } catch {
    // Most attempts leave only one of their files, or none.
  }
}

/** What a keeper left when it had no worker to tell. */
function storedResult(path: string): { result: KeeperResult; atMs?: number } | undefined {
  const result = decodeLine(readText(path) ?? '');
  if (result?.kind !== 'ended' && result?.kind !== 'failed') return undefined;
  const stats = statSync(path, { throwIfNoEntry: false });
  return { result, atMs: stats && Math.round(stats.mtimeMs) };
}

/** The attempts that have a file in the spool. */
export function spooledAttempts(
  folder: string,
): { attempt: string; hasResult: boolean; startedAtMs?: number }[] {
  const names = new Set(readdirSync(folder).flatMap((file) => /^(.*)\.(?:out|end)$/.exec(file)?.[1] ?? []));
  return [...names]
    .filter((name) => id.safeParse(name).success)
    .map((attempt) => {
      const { result, atMs } = storedResult(join(folder, `${attempt}.end`)) ?? {};
      const ranMs = (result?.kind === 'ended' && result.ranMs) || 0;
      return { attempt, hasResult: !!result, startedAtMs: atMs && Math.max(0, atMs - ranMs) };
    });
}

/** Reads the files that keepers write. */
export class Spool {
  /** How far each attempt's output has been read. An attempt that is not here has no files. */
  private readonly offsets = new Map<string, number>();
  private readonly record = Buffer.alloc(HEADER_BYTES + LIMITS.logChunkBytes);

  /** Deletes the files of all but the journal's attempts. */
  constructor(
    private readonly folder: string,
    journaled: string[],
  ) {
    for (const attempt of journaled) this.expect(attempt);
    const kept = new Set(journaled.map(encodeURIComponent));
    for (const file of readdirSync(folder)) if (!kept.has(parse(file).name)) unlink(join(folder, file));
  }

  prefixOf(attempt: string): string {
    return `${this.folder}/${encodeURIComponent(attempt)}`;
  }

  /** A keeper may have written files for it. */
  expect(attempt: string): void {
    if (!this.offsets.has(attempt)) this.offsets.set(attempt, 0);
  }

  read(attempt: string): OutputChunk | undefined {
    const offset = this.offsets.get(attempt);
    if (offset === undefined) return undefined;
    const count = this.readAt(attempt, offset);
    const end = HEADER_BYTES + this.record.readUInt32BE(1);
    // A record that is still being written is read once it is whole.
    if (count < end || end === HEADER_BYTES) return undefined;
    this.offsets.set(attempt, offset + end);
    return {
      stream: this.record[0] === 1 ? 'stdout' : 'stderr',
      data: this.record.toString('base64', HEADER_BYTES, end),
    };
  }

  resultOf(attempt: string): ReturnType<typeof storedResult> {
    return storedResult(`${this.prefixOf(attempt)}.end`);
  }

  discard(attempt: string): void {
    if (this.offsets.delete(attempt))
      for (const kind of ['out', 'end']) unlink(`${this.prefixOf(attempt)}.${kind}`);
  }

  private readAt(attempt: string, offset: number): number {
    let descriptor: number | undefined;
    try {
      descriptor = openSync(`${this.prefixOf(attempt)}.out`, 'r');
      return readSync(descriptor, this.record, 0, this.record.length, offset);
    } catch {
      return 0;
    } finally {
      if (descriptor !== undefined) closeSync(descriptor);
    }
  }
}
