/**
 * The blobs of output and input that are put, and that no row names yet. Each is listed in `staged_blobs` before it is
 * put, and the statement that names it takes it off the list. So it is found again if its writer or gcs is lost.
 */
import { bigintArray, textArray } from '#event-store';
import type { BlobKey, BlobStore, Sql } from './blob-store.js';

export interface StagedBlob extends BlobKey {
  job: string;
  /** Empty for input. */
  attempt: string;
  data: Uint8Array;
}

export class StagedBlobs {
  constructor(
    private readonly sql: Sql,
    private readonly blobs: BlobStore,
  ) {}

  async put(staged: StagedBlob[]): Promise<void> {
    if (staged.length === 0) return;
    await this.sql.query(
      `INSERT INTO staged_blobs SELECT id::uuid, part, job, attempt
       FROM unnest($1::text[], $2::bigint[], $3::text[], $4::text[]) AS given (id, part, job, attempt)
       ORDER BY 1, 2 ON CONFLICT DO NOTHING`,
      [
        textArray(staged, 'id'),
        bigintArray(staged, 'part'),
        textArray(staged, 'job'),
        textArray(staged, 'attempt'),
      ],
    );
    await Promise.all(staged.map(({ id, part, data }) => this.blobs.put({ id, part }, data)));
  }

  async jobs(): Promise<string[]> {
    const rows = await this.sql.query<{ job: string }>('SELECT DISTINCT job FROM staged_blobs', []);
    return rows.map(({ job }) => job);
  }

  /** For jobs that have ended. A late repeat may have listed a blob again after its row was written, and that one stays. */
  async drop(jobs: string[]): Promise<void> {
    await this.sql.query(
      `WITH gone AS (DELETE FROM staged_blobs WHERE job = ANY ($1) RETURNING *)
       INSERT INTO unused_blobs SELECT id, part FROM gone
       WHERE NOT EXISTS (SELECT FROM output_chunks WHERE attempt = gone.attempt AND index = gone.part AND data IS NULL)
       ON CONFLICT DO NOTHING`,
      [jobs],
    );
  }
}
