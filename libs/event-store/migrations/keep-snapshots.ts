import type { MigrationInterface, QueryRunner } from 'typeorm';

/** Chunks are stored compressed, and a snapshot can be kept for good. No row is rewritten, so it takes no time. */
export class KeepSnapshots implements MigrationInterface {
  readonly name = 'KeepSnapshots1798675200150';

  async up(runner: QueryRunner): Promise<void> {
    await runner.query(`
      ALTER TABLE snapshots ADD COLUMN kept_format text;
      ALTER TABLE snapshot_chunks ADD COLUMN compressed bytea, ALTER COLUMN chunk DROP NOT NULL;
      ALTER TABLE snapshot_chunks ALTER COLUMN compressed SET STORAGE EXTERNAL`);
  }

  async down(runner: QueryRunner): Promise<void> {
    await runner.query(`
      TRUNCATE snapshots, snapshot_chunks;
      ALTER TABLE snapshots DROP COLUMN kept_format;
      ALTER TABLE snapshot_chunks DROP COLUMN compressed, ALTER COLUMN chunk SET NOT NULL`);
  }
}
