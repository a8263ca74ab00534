import type { Database } from '#event-store';
import type { RetentionStore } from '../core/ports.js';

/** At most 64 MiB of output, or 400 MiB of folders, in one statement. */
const CHUNKS_AT_ONCE = 1000;
const WORKDIRS_AT_ONCE = 4;

export class PostgresRetentionStore implements RetentionStore {
  constructor(private readonly database: Database) {}

  async position(): Promise<number> {
    const [row] = await this.database.query<{ position: number }>('SELECT position FROM pruning', []);
    return row?.position ?? 0;
  }

  async advance(position: number): Promise<void> {
    await this.database.query('UPDATE pruning SET position = $1 WHERE position < $1', [position]);
  }

  async pruneOutput(jobs: string[]): Promise<boolean> {
    const gone = await this.database.query(
      `WITH gone AS (
         DELETE FROM log_chunks
         WHERE ctid = ANY (ARRAY (SELECT ctid FROM log_chunks WHERE job = ANY ($1) LIMIT $2)) RETURNING job
       ), noted AS (INSERT INTO pruned_jobs SELECT DISTINCT job FROM gone ON CONFLICT DO NOTHING)
       SELECT FROM gone LIMIT 1`,
      [jobs, CHUNKS_AT_ONCE],
    );
    return gone.length > 0;
  }

  async isPruned(job: string): Promise<boolean> {
    return (await this.database.query('SELECT FROM pruned_jobs WHERE job = $1', [job])).length > 0;
  }

  async keepWorkdirs(digests: string[]): Promise<void> {
    await this.database.query('UPDATE workdirs SET used_at = now() WHERE digest = ANY ($1)', [digests]);
  }

  /** The lock makes Postgres look at the age again, so a folder that a submission has just named stays. */
  async pruneWorkdirs(unusedForMs: number): Promise<boolean> {
    const gone = await this.database.query(
      `WITH gone AS (
         DELETE FROM workdirs WHERE digest = ANY (ARRAY (
           SELECT digest FROM workdirs WHERE used_at < now() - $1 * interval '1 millisecond'
           LIMIT $2 FOR UPDATE SKIP LOCKED
         )) RETURNING upload
       ), parts AS (DELETE FROM workdir_parts WHERE upload IN (SELECT upload FROM gone))
       SELECT FROM gone`,
      [unusedForMs, WORKDIRS_AT_ONCE],
    );
    return gone.length > 0;
  }
}
