import type { MigrationInterface, QueryRunner } from 'typeorm';

export class CreateSamples implements MigrationInterface {
  readonly name = 'CreateSamples1798675200201';

  async up(runner: QueryRunner): Promise<void> {
    await runner.query(`
      CREATE TABLE samples (
        kind text COLLATE "C" NOT NULL, step_ms integer NOT NULL, from_ms bigint NOT NULL, until_ms bigint NOT NULL,
        covered_ms bigint NOT NULL, series jsonb NOT NULL,
        PRIMARY KEY (kind, step_ms, until_ms)
      )`);
  }

  async down(runner: QueryRunner): Promise<void> {
    await runner.query('DROP TABLE samples');
  }
}
