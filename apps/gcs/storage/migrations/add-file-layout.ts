import type { MigrationInterface, QueryRunner } from 'typeorm';

export class AddFileLayout implements MigrationInterface {
  readonly name = 'AddFileLayout1798675200004';

  async up(runner: QueryRunner): Promise<void> {
    await runner.query('ALTER TABLE files ADD layout jsonb');
  }

  async down(runner: QueryRunner): Promise<void> {
    await runner.query('ALTER TABLE files DROP layout');
  }
}
