import type { MigrationInterface, QueryRunner } from 'typeorm';

export class AddRetention implements MigrationInterface {
  readonly name = 'AddRetention1798675200002';

  async up(runner: QueryRunner): Promise<void> {
    await runner.query(`
      CREATE TABLE pruned_jobs (job text COLLATE "C" PRIMARY KEY);
      CREATE TABLE pruning (position bigint NOT NULL);
      INSERT INTO pruning VALUES (0);

      ALTER TABLE workdirs ADD used_at timestamptz NOT NULL DEFAULT now();
      CREATE INDEX workdirs_by_use ON workdirs (used_at);
    `);
  }

  async down(runner: QueryRunner): Promise<void> {
    await runner.query('DROP TABLE pruned_jobs, pruning; ALTER TABLE workdirs DROP used_at');
  }
}
