import type { MigrationInterface, QueryRunner } from 'typeorm';

/** No stored byte moves: the parts of shipped folders become the first blobs, and output stays in its rows. */
export class CreateBlobStore implements MigrationInterface {
  readonly name = 'CreateBlobStore1798675200003';

  async up(runner: QueryRunner): Promise<void> {
    await runner.query(`
      CREATE TABLE unused_blobs (id uuid, part integer, PRIMARY KEY (id, part));
      CREATE TABLE staged_blobs (
        id uuid,
        part integer,
        job text COLLATE "C" NOT NULL,
        attempt text COLLATE "C" NOT NULL,
        PRIMARY KEY (id, part)
      );

      ALTER TABLE workdir_parts RENAME TO blobs;
      ALTER TABLE blobs RENAME upload TO id;
      ALTER TABLE blobs RENAME start TO part;
      ALTER TABLE blobs DROP stored_at;
      UPDATE blobs SET part = part / 262144 WHERE part > 0;
      -- Text then takes less of the disk, and of the log that the ledger shares. Postgres's other method is too slow.
      DO $$ BEGIN
        EXECUTE 'ALTER TABLE blobs ALTER data SET COMPRESSION lz4, ALTER data SET STORAGE EXTENDED';
      EXCEPTION WHEN syntax_error OR feature_not_supported THEN NULL;
      END $$;
      INSERT INTO unused_blobs SELECT id, part FROM blobs WHERE NOT EXISTS (SELECT FROM workdirs WHERE upload = id);

      ALTER TABLE workdirs RENAME TO files;
      ALTER TABLE files RENAME digest TO key;
      ALTER TABLE files RENAME upload TO blob;
      ALTER TABLE files ALTER bytes TYPE bigint, ADD job text COLLATE "C", ADD task bigint, ADD number bigint;
      CREATE INDEX files_by_task ON files (job, task) WHERE job IS NOT NULL;
      CREATE INDEX files_unfinished ON files (used_at) WHERE key LIKE 'upload/%';

      ALTER TABLE log_chunks RENAME TO output_chunks;
      ALTER TABLE output_chunks ALTER data DROP NOT NULL, ADD bytes integer, ADD start bigint, ADD at_ms bigint;
      CREATE TABLE output_gaps (
        attempt text COLLATE "C",
        stream text,
        job text COLLATE "C" NOT NULL,
        task bigint NOT NULL,
        number bigint NOT NULL,
        start bigint NOT NULL,
        bytes bigint NOT NULL,
        last_index integer NOT NULL,
        PRIMARY KEY (attempt, stream)
      );
      CREATE INDEX output_gaps_by_job ON output_gaps (job);

      CREATE TABLE input_chunks (
        job text COLLATE "C",
        stop bigint,
        part integer,
        bytes integer NOT NULL,
        PRIMARY KEY (job, stop, part)
      );
    `);
  }

  down(): Promise<void> {
    return Promise.reject(new Error('the way back is a restore'));
  }
}
