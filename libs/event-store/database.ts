import pg from 'pg';
import { DataSource, MigrationExecutor, type EntityManager, type MigrationInterface } from 'typeorm';
import type { PostgresDriver } from 'typeorm/driver/postgres/PostgresDriver.js';
import { BerthError } from '#contracts';
import type { Log } from '#runtime';
import { Connection, settingsFor } from './connection.js';
import { routesOf, type DatabaseAddress } from './database-url.js';
import { ENTITIES } from './entities.js';
import { CreateEventStore } from './migrations/create-event-store.js';
import { Primary } from './primary.js';

/** The key of the advisory lock: "berth" in ASCII. */
const MIGRATION_LOCK = 0x6265727468;
const URGENT = { connections: 3, timeoutMs: 5000 };
const ORDINARY = { connections: 6, timeoutMs: 20_000 };
/** SQLSTATEs of bad data, a broken constraint and bad syntax. Sending such a statement again mends nothing. */
const FAULT_OF_STATEMENT = /^(22|23|42601)/;

export interface DatabaseOptions extends DatabaseAddress {
  log?: Log;
  /** The service's own tables, beside those of the event store. */
  entities?: (new () => object)[];
  migrations?: (new () => MigrationInterface)[];
}

/** A service's database. It connects and migrates at first use, and again at the next if that failed. */
export class Database {
  private readonly primary: Primary;
  /** Apart from the rest, so that no crowd of readers delays a commit or a lease. */
  private readonly writers: pg.Pool;
  private opening: Promise<DataSource> | undefined;
  private opened = false;
  private fsync = true;

  constructor(private readonly options: DatabaseOptions) {
    this.primary = new Primary(routesOf(options));
    this.writers = new pg.Pool(this.poolConfig(URGENT));
    // The pool drops an idle connection that breaks; the next query reports what is wrong.
    this.writers.on('error', () => undefined);
  }

  /** For statements on the head row, and those that a commit waits for. */
  async urgent<Row extends object>(query: pg.QueryConfig): Promise<pg.QueryResult<Row>> {
    if (!this.opened) await this.source();
    return this.run<Row>(this.writers, query);
  }

  async query<Row extends object>(text: string, values: unknown[]): Promise<Row[]> {
    const pool = ((await this.source()).driver as PostgresDriver).master as pg.Pool;
    return (await this.run<Row>(pool, { text, values })).rows;
  }

  async transaction<T>(work: (manager: EntityManager) => Promise<T>): Promise<T> {
    return inTransaction(await this.source(), work);
  }

  async close(): Promise<void> {
    const source = await this.opening?.catch(() => undefined);
    await Promise.all([this.writers.end(), source?.destroy()]);
  }

  private async run<Row extends object>(pool: pg.Pool, query: pg.QueryConfig): Promise<pg.QueryResult<Row>> {
    let connection: (Connection & pg.PoolClient) | undefined;
    let usable = false;
    try {
      connection = (await pool.connect()) as Connection & pg.PoolClient;
      if (connection.isInspectionDue) this.noteFsync((await connection.inspect()).fsync);
      usable = true;
      const result = await connection.run<Row>(query);
      connection.release();
      return result;
    } catch (error) {
      connection?.release(true);
      // Another host may have taken over. This call fails all the same, and does not wait for the search.
      if (!usable && !pool.ending) this.primary.find().catch(() => undefined);
      if (error instanceof pg.DatabaseError && FAULT_OF_STATEMENT.test(error.code ?? ''))
        throw new BerthError('internal', `the database refused a statement: ${error.message}`);
      throw error;
    }
  }

  private noteFsync(fsync: boolean): void {
    if (this.fsync && !fsync)
      this.options.log?.error(
        {},
        'Postgres has fsync=off, which Berth cannot override: if its machine crashes or loses power, acknowledged ' +
          'commands can be lost and the database corrupted; set fsync=on in postgresql.conf',
      );
    this.fsync = fsync;
  }

  private poolConfig({ connections, timeoutMs }: typeof URGENT): pg.PoolConfig {
    const { primary } = this;
    return {
      max: connections,
      idleTimeoutMillis: 60_000,
      connectionTimeoutMillis: 5000,
      Client: class extends Connection {
        constructor() {
          super(primary.route, timeoutMs);
        }
      },
    };
  }

  private source(): Promise<DataSource> {
    this.opening ??= this.open().catch((error: unknown) => {
      this.opening = undefined;
      throw error;
    });
    return this.opening;
  }

  private async open(): Promise<DataSource> {
    await this.primary.find();
    const source = await new DataSource({
      type: 'postgres',
      driver: pg,
      entities: [...ENTITIES, ...(this.options.entities ?? [])],
      migrations: [CreateEventStore, ...(this.options.migrations ?? [])],
      installExtensions: false,
      poolErrorHandler: () => undefined,
      extra: this.poolConfig(ORDINARY),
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
