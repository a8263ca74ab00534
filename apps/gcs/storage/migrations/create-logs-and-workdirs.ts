import type { MigrationInterface, QueryRunner } from 'typeorm';

export class CreateLogsAndWorkdirs implements MigrationInterface {
  readonly name = 'CreateLogsAndWorkdirs1798675200001';

  async up(runner: QueryRunner): Promise<void> {
    await runner.query(`
      CREATE TABLE log_chunks (
        attempt text COLLATE "C",
        index integer,
        cursor bigint GENERATED ALWAYS AS IDENTITY,
        job text COLLATE "C" NOT NULL,
        task bigint NOT NULL,
        number bigint NOT NULL,
        stream text NOT NULL,
        data bytea NOT NULL,
        PRIMARY KEY (attempt, index)
      );
      CREATE INDEX log_chunks_by_job ON log_chunks (job, cursor);

      CREATE TABLE workdirs (digest text PRIMARY KEY, upload uuid NOT NULL UNIQUE, bytes integer NOT NULL);
      CREATE TABLE workdir_parts (
        upload uuid,
        start integer,
        data bytea NOT NULL,
        stored_at timestamptz NOT NULL DEFAULT now(),
        PRIMARY KEY (upload, start)
      );
      ALTER TABLE workdir_parts ALTER data SET STORAGE EXTERNAL;
    `);
  }

  async down(runner: QueryRunner): Promise<void> {
    await runner.query('DROP TABLE workdir_parts, workdirs, log_chunks');
  }
}
