import { existsSync, readdirSync, statSync } from 'node:fs';
import { join } from 'node:path';
import { id } from '#contracts';
import type { OutputChunk } from '../core/index.js';
import { decodeLine, type KeeperResult } from './keeper/protocol.js';
import { entriesOf, readText } from './read-text.js';
import { removeFile, SegmentReader, SingleFileReader, type SpoolReader } from './spool-reader.js';

/** The attempt, and for a segment its first index. */
const FILE_NAME = /^([^.]+)\.(?:out|end|(\d+)\.segment)$/;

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
  const names = new Set(readdirSync(folder).flatMap((file) => FILE_NAME.exec(file)?.[1] ?? []));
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
  /** An attempt that is in neither of these has no files. */
  private readonly readers = new Map<string, SpoolReader>();
  /** An earlier worker's attempts, until their first file shows which release writes it. */
  private readonly undecided: Set<string>;

  /** Deletes the files of all but the journal's attempts. */
  constructor(
    private readonly folder: string,
    journaled: string[],
  ) {
    this.undecided = new Set(journaled);
    const kept = new Set(journaled.map(encodeURIComponent));
    for (const file of readdirSync(folder))
      if (!kept.has(file.split('.')[0] ?? '')) removeFile(join(folder, file));
  }

  prefixOf(attempt: string): string {
    return `${this.folder}/${encodeURIComponent(attempt)}`;
  }

  /** A keeper may have written files for it. */
  expect(attempt: string): void {
    if (!this.readers.has(attempt) && !this.undecided.has(attempt))
      this.readers.set(attempt, new SegmentReader(this.prefixOf(attempt), () => this.segmentsOf(attempt)));
  }

  /** The next chunk, if there is one yet. */
  read(attempt: string): OutputChunk | undefined {
    return this.readerOf(attempt)?.read();
  }

  /** The cluster has this chunk and all before it. */
  release(attempt: string, index: number): void {
    this.readers.get(attempt)?.release(index);
  }

  resultOf(attempt: string): ReturnType<typeof storedResult> {
    return storedResult(`${this.prefixOf(attempt)}.end`);
  }

  discard(attempt: string): void {
    this.readerOf(attempt)?.discard();
    if (this.readers.delete(attempt) || this.undecided.delete(attempt))
      removeFile(`${this.prefixOf(attempt)}.end`);
  }

  private readerOf(attempt: string): SpoolReader | undefined {
    const reader = this.undecided.has(attempt) ? this.findReader(attempt) : undefined;
    if (!reader) return this.readers.get(attempt);
    this.undecided.delete(attempt);
    this.readers.set(attempt, reader);
    return reader;
  }

  private findReader(attempt: string): SpoolReader | undefined {
    const prefix = this.prefixOf(attempt);
    if (existsSync(`${prefix}.out`)) return new SingleFileReader(`${prefix}.out`);
    const found = this.segmentsOf(attempt);
    return found.length > 0 ? new SegmentReader(prefix, () => this.segmentsOf(attempt), found) : undefined;
  }

  /** Their first indexes, in order. */
  private segmentsOf(attempt: string): number[] {
    const name = encodeURIComponent(attempt);
    const files = entriesOf(this.folder).filter((file) => file.startsWith(`${name}.`));
    const firsts = files.flatMap((file) => FILE_NAME.exec(file)?.[2] ?? []);
    return firsts.map(Number).sort((one, other) => one - other);
  }
}
