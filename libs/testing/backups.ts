import { readFileSync } from 'node:fs';
import pg from 'pg';
import type { LedgerEntry } from '#contracts';
import { execute, findPostgresClient } from '#servers';
import type { TestCluster } from './test-cluster.js';

const READ_TIMEOUT_MS = 60_000;

type Database = 'gcs' | 'autoscaler';

/** Backs a cluster's databases up and restores them, by the steps of docs/backup.md. */
export class Backups {
  constructor(private readonly cluster: Pick<TestCluster, 'folder' | 'databaseUrl'>) {}

  dump(database: Database, file: string, flags = ['--format=custom']): Promise<void> {
    return this.run('pg_dump', database, [...flags, `--file=${file}`]);
  }

  /** Restores beside the database, and swaps the two. Gives the ledger of the one that was replaced. */
  async restore(database: Database, file: string): Promise<LedgerEntry[]> {
    const [restored, replaced] = [`${database}_restored`, `${database}_replaced`];
    await this.sql(
      'postgres',
      `CREATE DATABASE ${restored} OWNER ${this.urlOf(restored).username}`,
      `REVOKE ALL ON DATABASE ${restored} FROM PUBLIC`,
    );
    await this.run('pg_restore', restored, ['--single-transaction', '--no-owner', file]);
    await this.sql(
      'postgres',
      `ALTER DATABASE ${database} ALLOW_CONNECTIONS false`,
      `SELECT pg_terminate_backend(pid) FROM pg_stat_activity WHERE datname = '${database}'`,
      `ALTER DATABASE ${database} RENAME TO ${replaced}`,
      `ALTER DATABASE ${restored} RENAME TO ${database}`,
      `ALTER DATABASE ${replaced} ALLOW_CONNECTIONS true`,
    );
    const ledger = await this.ledger(replaced);
    await this.sql('postgres', `DROP DATABASE ${replaced} WITH (FORCE)`);
    return ledger;
  }

  /** Read from the database itself, not through gcs, so it fails on a ledger that has an archive. */
  async ledger(database = 'gcs'): Promise<LedgerEntry[]> {
    // Loaded late, since it brings TypeORM, which most tests do without.
    const { DatabaseServer, LedgerReader } = await import('#event-store');
    const server = new DatabaseServer({ url: this.urlOf(database).href });
    const pool = server.pool({ connections: 1, timeoutMs: READ_TIMEOUT_MS });
    const reader = new LedgerReader({
      query: async <Row extends object>(text: string, values: unknown[]) =>
        (await server.run<Row>(pool, { text, values })).rows,
    });
    return reader.read(0, { maxBytes: Number.MAX_SAFE_INTEGER }).finally(() => pool.end());
  }

  /** The rows of the last statement. */
  async sql<Row extends object>(database: string, ...statements: string[]): Promise<Row[]> {
    const client = new pg.Client(this.urlOf(database).href);
    client.on('error', () => undefined);
    await client.connect();
    try {
      let rows: Row[] = [];
      for (const statement of statements) ({ rows } = await client.query<Row>(statement));
      return rows;
    } finally {
      await client.end();
    }
  }

  private urlOf(database: string): URL {
    return new URL(`/${database}`, this.cluster.databaseUrl());
  }

  private async run(program: 'pg_dump' | 'pg_restore', database: string, args: string[]): Promise<void> {
    const major = Number(readFileSync(this.cluster.folder.at('postgres', 'PG_VERSION'), 'utf8'));
    const { command, env } = await findPostgresClient(program, major);
    const url = this.urlOf(database);
    const PGPASSWORD = decodeURIComponent(url.password);
    url.password = '';
    await execute({ command, args: [`--dbname=${url.href}`, ...args], env: { ...env, PGPASSWORD } });
  }
}
