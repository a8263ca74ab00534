import pg from 'pg';
import { BerthError } from '#contracts';
import type { Log } from '#runtime';
import { Connection } from './connection.js';
import { routesOf, type DatabaseAddress } from './database-url.js';
import { Primary } from './primary.js';

/** SQLSTATEs of bad data, a broken constraint and bad syntax. Sending such a statement again mends nothing. */
const FAULT_OF_STATEMENT = /^(22|23|42601)/;

interface PoolLimits {
  connections: number;
  timeoutMs: number;
}

/** Runs statements on whichever host of an address takes writes. It knows no tables. */
export class DatabaseServer {
  readonly primary: Primary;
  private fsync = true;

  constructor(
    address: DatabaseAddress,
    private readonly log?: Log,
  ) {
    this.primary = new Primary(routesOf(address));
  }

  pool(limits: PoolLimits): pg.Pool {
    // The pool drops an idle connection that breaks; the next query reports what is wrong.
    return new pg.Pool(this.poolConfig(limits)).on('error', () => undefined);
  }

  poolConfig({ connections, timeoutMs }: PoolLimits): pg.PoolConfig {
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

  async run<Row extends object>(pool: pg.Pool, query: pg.QueryConfig): Promise<pg.QueryResult<Row>> {
    let connection: (Connection & pg.PoolClient) | undefined;
    let usable = false;
    try {
      if (!this.primary.isFound) await this.primary.find();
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
      this.log?.error(
        {},
        'Postgres has fsync=off, which Berth cannot override: if its machine crashes or loses power, acknowledged ' +
          'commands can be lost and the database corrupted; set fsync=on in postgresql.conf',
      );
    this.fsync = fsync;
  }
}
