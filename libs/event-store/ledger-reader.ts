import { BerthError, type LedgerEntry } from '#contracts';
import type { Database } from './database.js';
import {
  ledgerDamage,
  openSegment,
  SEGMENT_BYTES,
  type ArchivedRange,
  type ReadArchive,
  type Segment,
} from './segments.js';

/** No event is shorter. It bounds how many rows a page of some size has to look at. */
const SHORTEST_ENTRY_BYTES = 128;
const SEGMENTS_AT_ONCE = 64;
const SEGMENT_COLUMNS = `position, hash, previous_position AS "previousPosition", previous_hash AS "previousHash",
  data, blob, blob_offset AS "offset", bytes`;

type SegmentRow = Segment & ({ data: Buffer } | ({ data: null } & ArchivedRange));

const segmentOf = (position: string): string =>
  `(SELECT min(position) FROM ledger_segments WHERE position >= ${position})`;

/**
 * Reads a ledger as one chain, wherever its entries lie. They only ever move from rows to segments, and from there to
 * the archive. So looking in that order finds each, whatever is moved meanwhile.
 */
export class LedgerReader {
  constructor(
    private readonly sql: Pick<Database, 'query'>,
    private readonly readArchive?: ReadArchive,
  ) {}

  /** A page ends before a damaged segment, and one that would begin with it throws. */
  async read(after: number, bounds: { maxBytes: number; maxEntries?: number }): Promise<LedgerEntry[]> {
    const { maxBytes, maxEntries = Infinity } = bounds;
    const count = Math.max(1, Math.min(maxEntries, Math.ceil(maxBytes / SHORTEST_ENTRY_BYTES)));
    const page: LedgerEntry[] = [];
    let bytes = 0;
    try {
      for await (const entries of this.runs(after, count, maxBytes))
        for (const entry of entries) {
          bytes += Buffer.byteLength(entry.text);
          if (bytes > maxBytes && page.length > 0) return page;
          if (page.push(entry) === count) return page;
        }
    } catch (error) {
      if (page.length === 0 || !(error instanceof BerthError)) throw error;
    }
    return page;
  }

  /** By position. Each segment is opened once, however many of them it has. */
  async textsAt(positions: number[]): Promise<Map<number, string>> {
    if (positions.length === 0) return new Map();
    const rows = await this.sql.query<Omit<LedgerEntry, 'hash'>>(
      'SELECT position, text FROM ledger_entries WHERE position = ANY ($1)',
      [positions],
    );
    const texts = new Map(rows.map(({ position, text }) => [position, text]));
    const sealed = new Set(positions.filter((position) => !texts.has(position)));
    if (sealed.size === 0) return texts;
    const segments = await this.sql.query<SegmentRow>(
      `SELECT ${SEGMENT_COLUMNS} FROM ledger_segments
       WHERE position = ANY (ARRAY (SELECT ${segmentOf('wanted')} FROM unnest($1::bigint[]) AS wanted)) ORDER BY position`,
      [[...sealed]],
    );
    for (const segment of segments)
      for (const { position, text } of await this.open(segment))
        if (sealed.has(position)) texts.set(position, text);
    return texts;
  }

  /** At least the entries that the bounds allow, in order. */
  private async *runs(after: number, count: number, maxBytes: number): AsyncGenerator<LedgerEntry[]> {
    const end = after + count;
    for (let reached = after; ;) {
      const rows = await this.unsealed(reached, end - reached, maxBytes);
      if (rows.length > 0) return yield rows;
      const segments = await this.sql.query<SegmentRow>(
        `SELECT ${SEGMENT_COLUMNS} FROM ledger_segments
         WHERE position > $1 AND position <= coalesce(${segmentOf('$2')}, $2) ORDER BY position LIMIT $3`,
        [reached, end, Math.min(Math.ceil(maxBytes / SEGMENT_BYTES) + 2, SEGMENTS_AT_ONCE)],
      );
      if (segments.length === 0) return;
      for (const segment of segments) {
        if (segment.previousPosition > reached)
          throw ledgerDamage(
            reached + 1,
            segment.previousPosition,
            'the database lacks them; restore a backup',
          );
        yield (await this.open(segment)).slice(reached - segment.previousPosition);
        reached = segment.position;
      }
    }
  }

  /** None if the next entry is sealed. */
  private unsealed(after: number, count: number, maxBytes: number): Promise<LedgerEntry[]> {
    return this.sql.query(
      `SELECT position, hash, text FROM (
         SELECT *, sum(octet_length(text)) OVER (ORDER BY position ROWS UNBOUNDED PRECEDING) AS bytes
         FROM ledger_entries WHERE position > $1 AND $1 >= (SELECT coalesce(max(position), 0) FROM ledger_segments)
         ORDER BY position LIMIT $2
       ) AS page WHERE bytes <= $3 OR bytes = octet_length(text) ORDER BY position`,
      [after, count, maxBytes],
    );
  }

  private async open(segment: SegmentRow): Promise<LedgerEntry[]> {
    const data = segment.data ?? (await this.readArchive?.(segment));
    const entries = data && (await openSegment(segment, data));
    if (entries) return entries;
    const cause = segment.data
      ? 'their segment in the database is damaged or was changed; restore a backup'
      : `the archive's blob ${segment.blob.replaceAll('-', '')} is ${data ? 'damaged or was changed' : 'missing'}; ` +
        'put it back from a backup of the blob store';
    throw ledgerDamage(segment.previousPosition + 1, segment.position, cause);
  }
}
