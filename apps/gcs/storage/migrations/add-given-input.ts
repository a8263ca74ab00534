import type { MigrationInterface, QueryRunner } from 'typeorm';

export class AddGivenInput implements MigrationInterface {
  readonly name = 'AddGivenInput1798675200040';

  async up(runner: QueryRunner): Promise<void> {
    await runner.query(
      'CREATE TABLE given_input (job text COLLATE "C" PRIMARY KEY, has_data boolean NOT NULL)',
    );
  }

  async down(runner: QueryRunner): Promise<void> {
    await runner.query('DROP TABLE given_input');
  }
}
