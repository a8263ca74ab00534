import {
  BerthError,
  type AttemptFacts,
  type ChunkHeader,
  type OutputStream,
  type StoredChunk,
} from '#contracts';
import { bigintArray, textArray } from '#event-store';
import { blobId, blobIdSql, type BlobKey, type BlobStore, type Sql } from './blob-store.js';
import { isPlacedSql } from './placed.js';
import type { StagedBlobs } from './staged-blobs.js';

/** A chunk no larger than this stays in its row, which a blob would cost in any case. */
const INLINE_BYTES = 4096;
/** The most that a chunk's header adds to a page. */
const HEADER_BYTES = 250;
const ROWS_AT_ONCE = 1000;

/** Without `data`, its bytes are in the blob store. */
export type OutputRow = ChunkHeader &
  Pick<AttemptFacts, 'job' | 'task' | 'number' | 'position'> & { data?: Uint8Array };
export type StagedChunk = Pick<OutputRow, 'job' | 'attempt' | 'index'> & { data: Uint8Array };
export type ReadChunk = StoredChunk & { data: Uint8Array };

export interface OutputFilter {
  job: string;
  task?: number;
  number?: number;
  after: number;
  /** Gives the last page before this cursor, and not the first after `after`. */
  before?: number;
  untilMs?: number;
  maxBytes: number;
}

interface Cut {
  attempt: string;
  stream: OutputStream;
  /** Chunks that lie wholly before this offset stay. */
  headBytes: number;
  /** So do those that start at this one or later. */
  tailFrom: number;
  /** And those after this cursor. */
  heldAfter: number;
}

type Row = Omit<StoredChunk, 'offset' | 'atMs'> & {
  offset: number | null;
  atMs: number | null;
  data: Buffer | null;
};

const keyOf = (attempt: string, index: number): BlobKey => ({ id: blobId(`output/${attempt}`), part: index });
const OUTPUT_BLOB_ID = blobIdSql("'output/' || attempt");

/** For a statement that has deleted rows of `output_chunks` as `gone`, with their `attempt`, `index` and `in_blob`. */
export const LIST_UNUSED_OUTPUT = `INSERT INTO unused_blobs
  SELECT ${OUTPUT_BLOB_ID}, index FROM gone WHERE in_blob ON CONFLICT DO NOTHING`;

const isLarge = (row: OutputRow): row is OutputRow & StagedChunk => (row.data?.length ?? 0) > INLINE_BYTES;

export class OutputStore {
  constructor(
    private readonly sql: Sql,
    private readonly blobs: BlobStore,
    private readonly staged: StagedBlobs,
  ) {}

  stage(chunks: StagedChunk[]): Promise<void> {
    return this.staged.put(
      chunks.map(({ job, attempt, index, data }) => ({ ...keyOf(attempt, index), job, attempt, data })),
    );
  }

  /** Gives the rows that `insert` is to have. */
  async stageLarge(rows: OutputRow[]): Promise<OutputRow[]> {
    await this.stage(rows.filter(isLarge));
    return rows.map((row) => (isLarge(row) ? { ...row, data: undefined } : row));
  }

  /**
   * Only one at a time, so that cursors become visible in order. A chunk is skipped if its attempt has had it, or if
   * a restore has taken away its attempt or its blob.
   */
  async insert(rows: OutputRow[]): Promise<void> {
    let inlineBytes = 0;
    // An array has no nulls here, so -1 stands for one.
    const given = rows.map(({ offset = -1, atMs = -1, data, ...row }) => {
      const from = data ? inlineBytes + 1 : -1;
      inlineBytes += data?.length ?? 0;
      return { ...row, offset, atMs, from };
    });
    const texts = (['attempt', 'job', 'stream'] as const).map((field) => textArray(given, field));
    const numbers = (['index', 'task', 'number', 'bytes', 'offset', 'atMs', 'from', 'position'] as const).map(
      (field) => bigintArray(given, field),
    );
    await this.sql.query(
      `WITH given AS MATERIALIZED (
         SELECT *, ${isPlacedSql('attempt', 'placed_at')} AS is_placed
         FROM unnest($1::text[], $2::text[], $3::text[], $4::bigint[], $5::bigint[], $6::bigint[], $7::bigint[],
             $8::bigint[], $9::bigint[], $10::bigint[], $11::bigint[]) WITH ORDINALITY
           AS chunk (attempt, job, stream, index, task, number, bytes, start, at_ms, inline_from, placed_at, place)
       ), gone AS (SELECT attempt, index, inline_from = -1 AS in_blob FROM given WHERE NOT is_placed),
       unused AS (${LIST_UNUSED_OUTPUT}), staged AS (
         DELETE FROM staged_blobs WHERE (id, part) IN
           (SELECT ${OUTPUT_BLOB_ID}, index FROM given WHERE inline_from = -1)
         RETURNING attempt, part
       )
       INSERT INTO output_chunks (attempt, job, stream, index, task, number, bytes, start, at_ms, data)
       SELECT attempt, job, stream, index, task, number, bytes, nullif(start, -1), nullif(at_ms, -1),
         substring($12::bytea FROM nullif(inline_from, -1)::integer FOR bytes::integer)
       FROM given WHERE is_placed AND (inline_from <> -1 OR (attempt, index) IN (SELECT * FROM staged))
         AND index > coalesce((SELECT max(index) FROM output_chunks WHERE attempt = given.attempt COLLATE "C"), -1)
       ORDER BY place ON CONFLICT DO NOTHING`,
      [...texts, ...numbers, Buffer.concat(rows.flatMap(({ data }) => data ?? []))],
    );
  }

  /** In the order of their cursors. Only a page of one chunk is larger than `maxBytes`. */
  async read(filter: OutputFilter): Promise<ReadChunk[]> {
    // A blob is also missing when it was cut just after its row was read.
    for (let lacking: number | undefined; ;) {
      const chunks = await Promise.all((await this.rowsOf(filter)).map((row) => this.withData(row)));
      if (chunks.every((chunk) => typeof chunk !== 'number')) return chunks;
      const cursor = chunks.find((chunk) => typeof chunk === 'number');
      if (cursor === lacking)
        throw new BerthError(
          'blob-missing',
          `the cluster's blob store lacks some of the output of ${filter.job}`,
        );
      lacking = cursor;
    }
  }

  /** Deletes the middle of a stream, and notes the gap. Gives whether it had to leave some, since those are held. */
  async cut({ attempt, stream, headBytes, tailFrom, heldAfter }: Cut): Promise<boolean> {
    const [row] = await this.sql.query<{ held: boolean }>(
      `WITH rest AS NOT MATERIALIZED (
         SELECT * FROM output_chunks WHERE attempt = $1 AND stream = $2
           AND index > coalesce((SELECT last_index FROM output_gaps WHERE attempt = $1 AND stream = $2), -1)
       ), due AS (
         SELECT index, cursor FROM rest
         WHERE start + bytes > $3 AND index < (SELECT index FROM rest WHERE start >= $4 ORDER BY index LIMIT 1)
       ), gone AS (
         DELETE FROM output_chunks WHERE attempt = $1 AND index = ANY (ARRAY (SELECT index FROM due WHERE cursor <= $5))
         RETURNING attempt, index, job, task, number, start, bytes, data IS NULL AS in_blob
       ), unused AS (${LIST_UNUSED_OUTPUT}), noted AS (
         INSERT INTO output_gaps AS gap
         SELECT $1, $2, job, task, number, min(start), sum(bytes), max(index) FROM gone GROUP BY job, task, number
         ON CONFLICT (attempt, stream) DO UPDATE SET bytes = gap.bytes + excluded.bytes, last_index = excluded.last_index
       )
       SELECT EXISTS (SELECT FROM due WHERE cursor > $5) AS held`,
      [attempt, stream, headBytes, tailFrom, heldAfter],
    );
    return row?.held ?? false;
  }

  async isPruned(job: string): Promise<boolean> {
    return (await this.sql.query('SELECT FROM pruned_jobs WHERE job = $1', [job])).length > 0;
  }

  private rowsOf({ job, task, number, after, before, untilMs, maxBytes }: OutputFilter): Promise<Row[]> {
    const order = before === undefined ? 'cursor' : 'cursor DESC';
    // Rows of release 0.1.0 have no `bytes`.
    return this.sql.query<Row>(
      `SELECT cursor, attempt, index, task, number, stream, size AS bytes, start AS "offset", at_ms AS "atMs", data FROM (
         SELECT *, sum(size + ${HEADER_BYTES}) OVER page AS total, row_number() OVER page AS place
         FROM output_chunks, coalesce(bytes, octet_length(data)) AS size
         WHERE job = $1 AND cursor > $2 AND cursor < $3
           AND ($4::bigint IS NULL OR task = $4) AND ($5::bigint IS NULL OR number = $5)
           AND ($7::bigint IS NULL OR coalesce(at_ms, 0) <= $7)
         WINDOW page AS (ORDER BY ${order} ROWS UNBOUNDED PRECEDING) ORDER BY ${order} LIMIT ${ROWS_AT_ONCE}
       ) AS found WHERE total <= $6 OR place = 1 ORDER BY cursor`,
      [job, after, before ?? Number.MAX_SAFE_INTEGER, task, number, maxBytes, untilMs],
    );
  }

  /** Gives only its cursor if its blob is missing. */
  private async withData({ offset, atMs, data: inline, ...row }: Row): Promise<ReadChunk | number> {
    const data = inline ?? (await this.blobs.get(keyOf(row.attempt, row.index)));
    if (!data) return row.cursor;
    return { ...row, bytes: data.length, offset: offset ?? undefined, atMs: atMs ?? undefined, data };
  }
}
