import pg from 'pg';
import { DataSource, MigrationExecutor, type EntityManager, type MigrationInterface } from 'typeorm';
import type { PostgresDriver } from 'typeorm/driver/postgres/PostgresDriver.js';
import type { Log } from '#runtime';
import { settingsFor } from './connection.js';
import type { DatabaseAddress } from './database-url.js';
import { ENTITIES } from './entities.js';
import { AddSegments } from './migrations/add-segments.js';
import { CreateEventStore } from './migrations/create-event-store.js';
import { IndexJobEnds } from './migrations/index-job-ends.js';
import { IndexJobs } from './migrations/index-jobs.js';
import { IndexTasks } from './migrations/index-tasks.js';
import { KeepSnapshots } from './migrations/keep-snapshots.js';
import { DatabaseServer } from './server.js';

/** The key of the advisory lock: "berth" in ASCII. */
const MIGRATION_LOCK = 0x6265727468;
const URGENT = { connections: 3, timeoutMs: 5000 };
/** For a commit of tens of thousands of rows. If that ran out of time, it would do so again on every try. */
const LARGE = { connections: 1, timeoutMs: 60_000 };
const ORDINARY = { connections: 6, timeoutMs: 20_000 };

export interface DatabaseOptions extends DatabaseAddress {
  log?: Log;
  /** For the service's own tables, beside those of the event store. */
  migrations?: (new () => MigrationInterface)[];
}

/** A service's database. It connects and migrates at first use, and again at the next if that failed. */
export class Database {
  private readonly server: DatabaseServer;
  /** Apart from the rest, so that no crowd of readers delays a commit or a lease. */
  private readonly writers: pg.Pool;
  private readonly largeWriters: pg.Pool;
  private opening: Promise<DataSource> | undefined;
  private opened = false;

  constructor(private readonly options: DatabaseOptions) {
    this.server = new DatabaseServer(options, options.log);
    this.writers = this.server.pool(URGENT);
    this.largeWriters = this.server.pool(LARGE);
  }

  /** For statements on the head row, and those that a commit waits for. */
  async urgent<Row extends object>(query: pg.QueryConfig, isLarge = false): Promise<pg.QueryResult<Row>> {
    if (!this.opened) await this.source();
    return this.server.run<Row>(isLarge ? this.largeWriters : this.writers, query);
  }

  async query<Row extends object>(text: string, values: unknown[]): Promise<Row[]> {
    const pool = ((await this.source()).driver as PostgresDriver).master as pg.Pool;
    return (await this.server.run<Row>(pool, { text, values })).rows;
  }

  async transaction<T>(work: (manager: EntityManager) => Promise<T>): Promise<T> {
    return inTransaction(await this.source(), work);
  }

  async close(): Promise<void> {
    const source = await this.opening?.catch(() => undefined);
    await Promise.all([this.writers.end(), this.largeWriters.end(), source?.destroy()]);
  }

  private source(): Promise<DataSource> {
    this.opening ??= this.open().catch((error: unknown) => {
      this.opening = undefined;
      throw error;
    });
    return this.opening;
  }

  private async open(): Promise<DataSource> {
    await this.server.primary.find();
    const source = await new DataSource({
      type: 'postgres',
      driver: pg,
      entities: ENTITIES,
      migrations: [
        CreateEventStore,
        IndexJobs,
        IndexTasks,
        IndexJobEnds,
        AddSegments,
        KeepSnapshots,
        ...(this.options.migrations ?? []),
      ],
      installExtensions: false,
      poolErrorHandler: () => undefined,
      extra: this.server.poolConfig(ORDINARY),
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

function inTransaction<T>(source: DataSource, work: (manager: EntityManager) => Promise<T>): Promise<T> {
  return source.transaction(async (manager) => {
    await manager.query(settingsFor('transaction', ORDINARY.timeoutMs));
    return work(manager);
  });
}

/** All pending migrations in one transaction, under a lock that makes a second starter wait. */
async function migrate(source: DataSource): Promise<void> {
  await inTransaction(source, async (manager) => {
    const [setting] = await manager.query<{ server_encoding: string }[]>('SHOW server_encoding');
    if (!['UTF8', 'SQL_ASCII'].includes(setting?.server_encoding ?? ''))
      throw new Error(`the database's encoding is ${setting?.server_encoding}; Berth needs UTF8`);
    await manager.query('SELECT pg_advisory_xact_lock($1)', [MIGRATION_LOCK]);
    await new MigrationExecutor(source, manager.queryRunner).executePendingMigrations();
  });
}
