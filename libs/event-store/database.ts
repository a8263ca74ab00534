import pg from 'pg';
import { DataSource, MigrationExecutor, type MigrationInterface } from 'typeorm';
import type { PostgresDriver } from 'typeorm/driver/postgres/PostgresDriver.js';
import { ENTITIES } from './entities.js';
import { CreateEventStore } from './migrations/create-event-store.js';
import { poolConfig, type DatabaseAddress } from './pool-config.js';

/** The key of the advisory lock: "berth" in ASCII. */
const MIGRATION_LOCK = 0x6265727468;

export interface DatabaseOptions extends DatabaseAddress {
  /** The service's own tables, beside those of the event store. */
  entities?: (new () => object)[];
  migrations?: (new () => MigrationInterface)[];
}

/** A service's database. It connects and migrates at first use, and again at the next if that failed. */
export class Database {
  /** Apart from the rest, so that no crowd of readers delays a commit or a lease. */
  private readonly writers: pg.Pool;
  private opening: Promise<DataSource> | undefined;
  private opened = false;

  constructor(private readonly options: DatabaseOptions) {
    this.writers = new pg.Pool(poolConfig(options, { connections: 3, timeoutMs: 5000 }));
    // The pool drops an idle connection that breaks; the next query reports what is wrong.
    this.writers.on('error', () => undefined);
  }

  orm(): Promise<DataSource> {
    this.opening ??= this.open().catch((error: unknown) => {
      this.opening = undefined;
      throw error;
    });
    return this.opening;
  }

  /** For statements on the head row, and those that a commit waits for. */
  async urgent<Row extends object>(query: pg.QueryConfig): Promise<pg.QueryResult<Row>> {
    if (!this.opened) await this.orm();
    return this.writers.query<Row>(query);
  }

  async query<Row extends object>(text: string, values: unknown[]): Promise<Row[]> {
    const pool = ((await this.orm()).driver as PostgresDriver).master as pg.Pool;
    return (await pool.query<Row>(text, values)).rows;
  }

  async close(): Promise<void> {
    const source = await this.opening?.catch(() => undefined);
    await Promise.all([this.writers.end(), source?.destroy()]);
  }

  private async open(): Promise<DataSource> {
    const source = await new DataSource({
      type: 'postgres',
      driver: pg,
      entities: [...ENTITIES, ...(this.options.entities ?? [])],
      migrations: [CreateEventStore, ...(this.options.migrations ?? [])],
      installExtensions: false,
      poolErrorHandler: () => undefined,
      extra: poolConfig(this.options, { connections: 6, timeoutMs: 20_000 }),
    }).initialize();
    try {
      await migrate(source);
    } catch (error) {
      await source.destroy();
      throw error;
    }
    this.opened = true;
    return source;
  }
}

/** All pending migrations in one transaction, under a lock that makes a second starter wait. */
async function migrate(source: DataSource): Promise<void> {
  await source.transaction(async (manager) => {
    const [setting] = await manager.query<{ server_encoding: string }[]>('SHOW server_encoding');
    if (!['UTF8', 'SQL_ASCII'].includes(setting?.server_encoding ?? ''))
      throw new Error(`the database's encoding is ${setting?.server_encoding}; Berth needs UTF8`);
    await manager.query('SELECT pg_advisory_xact_lock($1)', [MIGRATION_LOCK]);
    await new MigrationExecutor(source, manager.queryRunner).executePendingMigrations();
  });
}
