import type { Database } from '#event-store';
import type { RetentionStore } from '../core/ports.js';
import { deleteFilesSql } from './file-store.js';
import { LIST_UNUSED_OUTPUT } from './output-store.js';

const CHUNKS_AT_ONCE = 1000;
const FILES_AT_ONCE = 20;

export class PostgresRetentionStore implements RetentionStore {
  constructor(private readonly database: Database) {}

  async position(): Promise<number> {
    const [row] = await this.database.query<{ position: number }>('SELECT position FROM pruning', []);
    return row?.position ?? 0;
  }

  async advance(position: number): Promise<void> {
    await this.database.query('UPDATE pruning SET position = $1 WHERE position < $1', [position]);
  }

  async pruneJobs(jobs: string[]): Promise<boolean> {
    const chunks = await this.database.query(
      `WITH gone AS (
         DELETE FROM output_chunks WHERE ctid = ANY (ARRAY (SELECT ctid FROM output_chunks WHERE job = ANY ($1) LIMIT $2))
         RETURNING job, attempt, index, data IS NULL AS in_blob
       ), unused AS (${LIST_UNUSED_OUTPUT}), gaps AS (DELETE FROM output_gaps WHERE job = ANY ($1)),
       noted AS (INSERT INTO pruned_jobs SELECT DISTINCT job FROM gone ON CONFLICT DO NOTHING)
       SELECT FROM gone LIMIT 1`,
      [jobs, CHUNKS_AT_ONCE],
    );
    return (await this.deleteFiles('job = ANY ($1)', jobs)) || chunks.length > 0;
  }

  async keepFiles(keys: string[]): Promise<void> {
    await this.database.query('UPDATE files SET used_at = now() WHERE key = ANY ($1)', [keys]);
  }

  pruneFiles(unusedForMs: number): Promise<boolean> {
    return this.deleteFiles("job IS NULL AND used_at < now() - $1 * interval '1 millisecond'", unusedForMs);
  }

  /** The lock makes Postgres look at the condition again, so a file that a submission has just named stays. */
  private async deleteFiles(condition: string, value: unknown): Promise<boolean> {
    const batch = `key = ANY (ARRAY (SELECT key FROM files WHERE ${condition} LIMIT $2 FOR UPDATE SKIP LOCKED))`;
    return (await this.database.query(deleteFilesSql(batch), [value, FILES_AT_ONCE])).length > 0;
  }
}
