import { BerthError, blobsOf, LIMITS } from '#contracts';
import { blobId, blobIdSql, type BlobStore, type Sql } from './blob-store.js';
import type { StagedBlobs } from './staged-blobs.js';

/** How far a job's input is stored. */
export interface InputEnd {
  offset: number;
  parts: number;
  ended: boolean;
}

interface Row {
  stop: number;
  part: number;
  bytes: number;
}

const idOf = (job: string): string => blobId(`input/${job}`);
const PARTS_AT_ONCE = 32;

/** Standard input, as a row and a blob for each chunk. A row is known by where its chunk stops; an empty one is the end. */
export class InputStore {
  constructor(
    private readonly sql: Sql,
    private readonly blobs: BlobStore,
    private readonly staged: StagedBlobs,
  ) {}

  async endOf(job: string): Promise<InputEnd> {
    const [last] = await this.sql.query<Row>(
      'SELECT stop, part, bytes FROM input_chunks WHERE job = $1 ORDER BY stop DESC, part DESC LIMIT 1',
      [job],
    );
    return { offset: last?.stop ?? 0, parts: (last?.part ?? -1) + 1, ended: last?.bytes === 0 };
  }

  /** This outlasts the input, so that a retry knows whether an empty one is the same. */
  async noteGiven(job: string, hasData: boolean): Promise<void> {
    await this.sql.query(
      'INSERT INTO given_input VALUES ($1, $2) ON CONFLICT (job) DO UPDATE SET has_data = given_input.has_data OR $2',
      [job, hasData],
    );
  }

  /** Only one at a time for a job. */
  async append(job: string, at: InputEnd, data: Uint8Array, ended: boolean): Promise<InputEnd> {
    const pieces = blobsOf(data);
    const id = idOf(job);
    await this.staged.put(
      pieces.map((piece, place) => ({ id, part: at.parts + place, job, attempt: '', data: piece })),
    );
    const sizes = [...pieces.map(({ length }) => length), ...(ended ? [0] : [])];
    await this.sql.query(
      `WITH named AS (DELETE FROM staged_blobs WHERE id = $5 AND part >= $3 AND part < $6)
       INSERT INTO input_chunks SELECT $1, $2 + sum(bytes) OVER (ORDER BY place), $3 + place - 1, bytes
       FROM unnest($4::integer[]) WITH ORDINALITY AS given (bytes, place) ON CONFLICT DO NOTHING`,
      [job, at.offset, at.parts, sizes, id, at.parts + pieces.length],
    );
    return { offset: at.offset + data.length, parts: at.parts + sizes.length, ended };
  }

  /** Up to a packet's body from an offset that lies before the end. Nothing if that part was dropped. */
  async read(job: string, offset: number): Promise<Uint8Array | undefined> {
    const rows = await this.sql.query<Row>(
      `SELECT stop, part, bytes FROM input_chunks
       WHERE job = $1 AND stop > $2 AND stop <= $3 AND bytes > 0 ORDER BY stop LIMIT ${PARTS_AT_ONCE}`,
      [job, offset, offset + LIMITS.packetBodyBytes],
    );
    const start = rows[0] ? rows[0].stop - rows[0].bytes : Infinity;
    if (start > offset) return undefined;
    const pieces = await Promise.all(rows.map(({ part }) => this.blobs.get({ id: idOf(job), part })));
    if (!pieces.every((piece) => piece !== undefined))
      throw new BerthError('blob-missing', "the cluster's blob store lacks a part of the input");
    return Buffer.concat(pieces).subarray(offset - start);
  }

  /** Deletes the chunks that stop before an offset, or all of them. */
  async drop(job: string, before = Number.MAX_SAFE_INTEGER): Promise<void> {
    await this.sql.query(
      `WITH gone AS (DELETE FROM input_chunks WHERE job = $1 AND stop < $2 RETURNING job, part, bytes)
       INSERT INTO unused_blobs SELECT ${blobIdSql("'input/' || job")}, part FROM gone WHERE bytes > 0
       ON CONFLICT DO NOTHING`,
      [job, before],
    );
  }

  async jobs(): Promise<string[]> {
    return (await this.sql.query<{ job: string }>('SELECT DISTINCT job FROM input_chunks', [])).map(
      ({ job }) => job,
    );
  }
}
