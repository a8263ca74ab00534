import type { MigrationInterface, QueryRunner } from 'typeorm';

export class CreateEventStore implements MigrationInterface {
  readonly name = 'CreateEventStore1798675200000';

  async up(runner: QueryRunner): Promise<void> {
    await runner.query(`
      CREATE TABLE ledger_head (
        id smallint PRIMARY KEY CHECK (id = 1),
        epoch bigint NOT NULL,
        position bigint NOT NULL,
        hash text NOT NULL,
        holder text NOT NULL,
        lease_until timestamptz NOT NULL
      );
      INSERT INTO ledger_head VALUES (1, 0, 0, repeat('0', 64), '', '-infinity');

      CREATE TABLE ledger_entries (position bigint PRIMARY KEY, hash text NOT NULL, text text NOT NULL);

      CREATE TABLE replies (
        key text COLLATE "C" PRIMARY KEY,
        digest text NOT NULL,
        reply text NOT NULL,
        at_ms bigint NOT NULL
      );
      CREATE INDEX replies_by_age ON replies (at_ms);

      CREATE TABLE records (
        kind text COLLATE "C",
        position bigint,
        key text COLLATE "C" NOT NULL,
        project text NOT NULL,
        state text NOT NULL,
        search_text text NOT NULL,
        body text NOT NULL,
        PRIMARY KEY (kind, position)
      );
      CREATE INDEX records_by_key ON records (kind, key, position);

      CREATE TABLE snapshots (position bigint PRIMARY KEY, hash text NOT NULL, chunks integer NOT NULL);
      CREATE TABLE snapshot_chunks (
        position bigint,
        index integer,
        chunk text NOT NULL,
        PRIMARY KEY (position, index)
      );
    `);
  }

  async down(runner: QueryRunner): Promise<void> {
    await runner.query(
      'DROP TABLE snapshot_chunks, snapshots, records, replies, ledger_entries, ledger_head',
    );
  }
}
