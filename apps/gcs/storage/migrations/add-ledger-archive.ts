import type { MigrationInterface, QueryRunner } from 'typeorm';

export class AddLedgerArchive implements MigrationInterface {
  readonly name = 'AddLedgerArchive1798675200101';

  async up(runner: QueryRunner): Promise<void> {
    await runner.query(`
      CREATE TABLE sealed_placements (id_tag text COLLATE "C" PRIMARY KEY, position bigint NOT NULL);

      CREATE TABLE ledger_archive (position bigint NOT NULL, bytes bigint NOT NULL);
      INSERT INTO ledger_archive VALUES (0, 0);
    `);
  }

  down(): Promise<void> {
    return Promise.reject(new Error('the way back is a restore'));
  }
}
