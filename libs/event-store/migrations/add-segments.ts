import type { MigrationInterface, QueryRunner } from 'typeorm';

/** No stored row is read or rewritten, so it takes the same time on a history of any length. */
export class AddSegments implements MigrationInterface {
  readonly name = 'AddSegments1798675200100';

  async up(runner: QueryRunner): Promise<void> {
    await runner.query(`
      CREATE TABLE ledger_segments (
        position bigint PRIMARY KEY,
        previous_position bigint NOT NULL UNIQUE,
        at_ms bigint NOT NULL,
        bytes integer NOT NULL,
        blob_offset integer,
        blob uuid,
        hash text NOT NULL,
        previous_hash text NOT NULL,
        data bytea
      );
      ALTER TABLE ledger_segments ALTER data SET STORAGE EXTERNAL;

      ALTER TABLE records ALTER body DROP NOT NULL;
    `);
  }

  down(): Promise<void> {
    return Promise.reject(new Error('the way back is a restore'));
  }
}
