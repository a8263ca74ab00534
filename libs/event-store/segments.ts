/**
 * A segment is a run of entries, sealed into one row of `ledger_segments`. Its data is a gzip of their texts, each
 * followed by a zero byte, which no text in Postgres can hold. It lies in the row, or in the archive.
 *
 * Hashes do not compress, so the row has only the one before its entries and the last. The others are computed on each
 * read, which must arrive at the last. So a segment that was changed either fails to open, or no longer joins the next.
 */
import { promisify } from 'node:util';
import { gunzip, gzip } from 'node:zlib';
import { BerthError, type Cursor, type LedgerEntry } from '#contracts';
import { chain } from '#runtime';

/** Of text. A larger one would compress little better, and reading one entry opens all of it. */
export const SEGMENT_BYTES = 64 * 1024;

const TERMINATOR = '\0';
/** With room for all of its output, zlib needs one trip to its thread. Its default level saves a seventh, in thrice the time. */
const ZLIB = { chunkSize: 2 * SEGMENT_BYTES, level: 3 };

/** Its own cursor is that of its last entry. */
export interface Segment extends Cursor {
  previousPosition: number;
  previousHash: string;
}

/** Where an archived segment's data lies. */
export interface ArchivedRange {
  blob: string;
  offset: number;
  bytes: number;
}

/** Gives nothing if the blob is missing. */
export type ReadArchive = (range: ArchivedRange) => Promise<Uint8Array | undefined>;

export function ledgerDamage(first: number, last: number, cause: string): BerthError {
  return new BerthError(
    'ledger-damaged',
    `the events at positions ${first} to ${last} cannot be read: ${cause}`,
  );
}

export function compressEntries(entries: readonly LedgerEntry[]): Promise<Buffer> {
  return promisify(gzip)(entries.map(({ text }) => text + TERMINATOR).join(''), ZLIB);
}

/** Gives nothing unless the data is what was sealed. */
export async function openSegment(segment: Segment, data: Uint8Array): Promise<LedgerEntry[] | undefined> {
  const texts = await promisify(gunzip)(data, ZLIB).catch(() => undefined);
  if (!texts) return undefined;
  const entries: LedgerEntry[] = [];
  let last: Cursor = { position: segment.previousPosition, hash: segment.previousHash };
  // Each text is decoded by itself, since a slice of one long string would keep all of that in memory.
  for (let start = 0, end = texts.indexOf(0); end >= 0; start = end + 1, end = texts.indexOf(0, start)) {
    const entry = chain(last, texts.toString('utf8', start, end));
    entries.push(entry);
    last = entry;
  }
  return last.position === segment.position && last.hash === segment.hash ? entries : undefined;
}
