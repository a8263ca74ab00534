import type { StoredLogChunk } from '#contracts';
import { bigintArray, textArray, type Database } from '#event-store';
import type { LogStore } from '../core/ports.js';

/** About what a chunk's other fields add to a reply. */
const CHUNK_OVERHEAD_BYTES = 160;

type Row = Omit<StoredLogChunk, 'data'> & { cursor: number; data: string };

export class PostgresLogStore implements LogStore {
  constructor(private readonly database: Database) {}

  async append(chunks: (StoredLogChunk & { job: string })[]): Promise<void> {
    await this.database.query(
      `INSERT INTO log_chunks (attempt, index, job, task, number, stream, data)
       SELECT attempt, index, job, task, number, stream, decode(data, 'base64')
       FROM unnest($1::text[], $2::bigint[], $3::text[], $4::bigint[], $5::bigint[], $6::text[], $7::text[])
         WITH ORDINALITY AS given (attempt, index, job, task, number, stream, data, place)
       ORDER BY place ON CONFLICT DO NOTHING`,
      [
        textArray(chunks, 'attempt'),
        bigintArray(chunks, 'index'),
        textArray(chunks, 'job'),
        bigintArray(chunks, 'task'),
        bigintArray(chunks, 'number'),
        textArray(chunks, 'stream'),
        textArray(chunks, 'data'),
      ],
    );
  }

  async read({ job, task, after, maxBytes }: Parameters<LogStore['read']>[0]): ReturnType<LogStore['read']> {
    const rows = await this.database.query<Row>(
      `SELECT cursor, attempt, index, task, number, stream, encode(data, 'base64') AS data FROM (
         SELECT *, sum(octet_length(data) * 4 / 3 + ${CHUNK_OVERHEAD_BYTES})
           OVER (ORDER BY cursor ROWS BETWEEN UNBOUNDED PRECEDING AND 1 PRECEDING) AS bytes_before
         FROM log_chunks WHERE job = $1 AND cursor > $2 AND ($3::bigint IS NULL OR task = $3)
         ORDER BY cursor LIMIT $4
       ) AS page WHERE coalesce(bytes_before, 0) < $5 ORDER BY cursor`,
      [job, after, task, Math.ceil(maxBytes / CHUNK_OVERHEAD_BYTES), maxBytes],
    );
    return {
      // Postgres breaks its base64 into lines.
      chunks: rows.map(({ cursor, data, ...chunk }) => ({ ...chunk, data: data.replaceAll('\n', '') })),
      next: rows.at(-1)?.cursor ?? after,
    };
  }
}
