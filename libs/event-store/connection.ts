import pg from 'pg';
import type { Route } from './database-url.js';

/** How soon a connection follows a change of the server's configuration. */
const INSPECT_EVERY_MS = 5000;
const IDLE_IN_TRANSACTION_MS = 5000;

/** Positions and times stay far below 2^53. */
const types = new pg.TypeOverrides();
types.setTypeParser(pg.types.builtins.INT8, Number);

/**
 * What Berth needs of a session or a transaction: the server gives up on a slow statement or a frozen client, and
 * syncs each commit. Only `off` is raised, so that a stronger `synchronous_commit` stays as the operator has it.
 */
export function settingsFor(scope: 'session' | 'transaction', timeoutMs: number): string {
  const local = scope === 'transaction';
  return `SET LOCAL synchronous_commit TO DEFAULT;
    SELECT set_config('synchronous_commit', replace(current_setting('synchronous_commit'), 'off', 'on'), ${local}),
      set_config('statement_timeout', '${timeoutMs}', ${local}),
      set_config('idle_in_transaction_session_timeout', '${IDLE_IN_TRANSACTION_MS}', ${local})`;
}

/**
 * A connection whose statements all run under Berth's settings.
 *
 * Sending those at the start would not do: a pooler refuses them. Setting them once would not either, since a pooler
 * may lend the session to others, with what was set and prepared in it. So a direct connection has them for its
 * session, at no cost to a statement, and a pooled one puts each statement in a transaction that sets them.
 */
export class Connection extends pg.Client {
  /** The backend that the server named at the start. A pooler makes this up. */
  declare readonly processID: number;
  /** Behind a pooler such as PgBouncer, which may give each transaction another session. */
  private pooled = true;
  private inspectedAtMs = -Infinity;

  constructor(
    route: Route,
    private readonly timeoutMs: number,
  ) {
    // The client gives up on a silent server.
    super({ ...route, types, query_timeout: timeoutMs + 500 });
    // The statement that is under way, or the next one, reports what is wrong.
    this.on('error', () => undefined);
  }

  get isInspectionDue(): boolean {
    return performance.now() - this.inspectedAtMs >= INSPECT_EVERY_MS;
  }

  /** Throws if the server takes no writes. */
  async inspect(): Promise<{ fsync: boolean }> {
    const { rows } = await this.query<{ pid: number; fsync: boolean; readOnly: boolean }>(
      `SELECT pg_backend_pid() AS pid, current_setting('fsync')::boolean AS fsync,
         current_setting('transaction_read_only')::boolean AS "readOnly"`,
    );
    const [server] = rows;
    if (!server || server.readOnly) throw new Error('the server is a standby, or otherwise read-only');
    this.pooled = server.pid !== this.processID;
    if (!this.pooled) await this.query(settingsFor('session', this.timeoutMs));
    this.inspectedAtMs = performance.now();
    return { fsync: server.fsync };
  }

  /** After a failure the connection must be closed, which also rolls its transaction back. */
  async run<Row extends object>(query: pg.QueryConfig): Promise<pg.QueryResult<Row>> {
    // Postgres refuses a VACUUM in a transaction, and it has no commit that must last.
    if (!this.pooled || query.text.startsWith('VACUUM')) return this.query<Row>(query);
    await this.query(`BEGIN; ${settingsFor('transaction', this.timeoutMs)}`);
    const result = await this.query<Row>({ ...query, name: undefined });
    await this.query('COMMIT');
    return result;
  }
}
