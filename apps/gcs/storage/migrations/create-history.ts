import type { MigrationInterface, QueryRunner } from 'typeorm';

/** The table starts empty, and gcs fills it from the ledger while it serves. */
export class CreateHistory implements MigrationInterface {
  readonly name = 'CreateHistory1798675200151';

  async up(runner: QueryRunner): Promise<void> {
    await runner.query(`
      CREATE TABLE history_parts (
        key text COLLATE "C" NOT NULL, position bigint NOT NULL, index integer NOT NULL, compressed bytea NOT NULL,
        PRIMARY KEY (key, position, index)
      );
      ALTER TABLE history_parts ALTER COLUMN compressed SET STORAGE EXTERNAL`);
  }

  async down(runner: QueryRunner): Promise<void> {
    await runner.query('DROP TABLE history_parts');
  }
}
