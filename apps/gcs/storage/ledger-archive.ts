/**
 * Moves the data of the ledger's old segments to the blob store, many to a blob. Their rows stay, with their hashes.
 *
 * A blob is put, read back, and only then named by rows. Its id is the digest of its bytes, and it is never deleted.
 * So a deposed leader can only put what is already there or what nothing names, and a dump of any age finds its blobs.
 * That is why these are not staged: a crash may leave one that no row names, but a restored list would delete live ones.
 */
import { createHash } from 'node:crypto';
import { LRUCache } from 'lru-cache';
import { LIMITS } from '#contracts';
import type { ArchivedRange } from '#event-store';
import { blobName, type BlobKey, type BlobStore, type Sql } from './blob-store.js';

const PART_BYTES = LIMITS.blobBytes;
const SEGMENTS_AT_ONCE = 1000;
/** For a reader that goes through a blob's segments one after another. */
const CACHE = { max: 16, ttl: 2000, ttlAutopurge: true };

/** The oldest ones that fit one part. A larger segment goes alone. */
const NEXT_SEGMENTS = `
  SELECT previous_position AS after, position, data FROM (
    SELECT *, sum(bytes) OVER run AS total, max(at_ms) OVER run AS latest_ms FROM ledger_segments
    WHERE position > (SELECT position FROM ledger_archive)
    WINDOW run AS (ORDER BY position ROWS UNBOUNDED PRECEDING) ORDER BY position LIMIT ${SEGMENTS_AT_ONCE}
  ) AS next WHERE latest_ms < $1 AND (total <= ${PART_BYTES} OR total = bytes) ORDER BY position`;

/** Does nothing unless the rows still hold exactly what was put. */
const NAME_BLOB = `
  WITH segments AS (
    SELECT position, data, sum(bytes) OVER (ORDER BY position) - bytes AS start
    FROM ledger_segments WHERE position > $1 AND position <= $2
  ), archive AS (
    UPDATE ledger_archive SET position = $2, bytes = bytes + $3
    WHERE position = $1 AND $4 = (SELECT sha256(string_agg(data, '' ORDER BY position)) FROM segments)
    RETURNING position
  )
  UPDATE ledger_segments AS segment SET data = NULL, blob = $5, blob_offset = start FROM archive, segments
  WHERE segment.position = segments.position AND segment.position > $1 AND segment.position <= $2`;

export class LedgerArchive {
  private readonly parts: LRUCache<string, Uint8Array, BlobKey>;

  /** `blobs` must have no cache, or reading back would prove nothing. */
  constructor(
    private readonly sql: Sql,
    private readonly blobs: BlobStore,
  ) {
    this.parts = new LRUCache<string, Uint8Array, BlobKey>({
      ...CACHE,
      ignoreFetchAbort: true,
      fetchMethod: (_name, _stale, { context }) => blobs.get(context),
    });
  }

  /** Archives one blob of segments whose events are all older than this. Gives how many entries it had. */
  async archiveBefore(beforeMs: number): Promise<number> {
    const segments = await this.sql.query<{ after: number; position: number; data: Buffer }>(NEXT_SEGMENTS, [
      Math.floor(beforeMs),
    ]);
    const [first, last] = [segments[0], segments.at(-1)];
    if (!first || !last) return 0;
    const data = Buffer.concat(segments.map((segment) => segment.data));
    const digest = createHash('sha256').update(data).digest();
    const id = digest.toString('hex', 0, 16);
    for (let part = 0; part * PART_BYTES < data.length; part++)
      await this.put({ id, part }, data.subarray(part * PART_BYTES, (part + 1) * PART_BYTES));
    await this.sql.query(NAME_BLOB, [first.after, last.position, data.length, digest, id]);
    return last.position - first.after;
  }

  /** Gives nothing if a part is missing. */
  async read({ blob: id, offset, bytes }: ArchivedRange): Promise<Uint8Array | undefined> {
    const range = new Uint8Array(bytes);
    for (let part = Math.floor(offset / PART_BYTES); part * PART_BYTES < offset + bytes; part++) {
      const data = await this.parts.fetch(blobName({ id, part }), { context: { id, part } });
      if (!data) return undefined;
      const start = offset - part * PART_BYTES;
      range.set(data.subarray(Math.max(0, start), start + bytes), Math.max(0, -start));
    }
    return range;
  }

  private async put(key: BlobKey, data: Buffer): Promise<void> {
    await this.blobs.put(key, data);
    const stored = await this.blobs.get(key);
    if (!stored || !data.equals(stored))
      throw new Error(`the blob store does not give back ${blobName(key)} as it was put`);
  }
}
