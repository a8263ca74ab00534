import type { Head } from '#runtime';
import type { Database } from './database.js';

const FREE = 'id = 1 AND (holder = $1 OR lease_until <= clock_timestamp())';
const EXPIRY = "clock_timestamp() + $2 * interval '1 millisecond'";

/** Who may write. Its times are the database's, so the clocks of the services do not matter. */
export class Lease {
  constructor(protected readonly database: Database) {}

  async acquire(holder: string, leaseMs: number): Promise<Head | undefined> {
    const free = await this.database.urgent<{ locker: string }>({
      name: 'lease-free',
      text: `SELECT xmax::text AS locker FROM ledger_head WHERE ${FREE}`,
      values: [holder],
    });
    if (!free.rows[0]) return undefined;
    await this.evict(free.rows[0].locker);
    const taken = await this.database.urgent<Head>({
      text: `UPDATE ledger_head SET epoch = epoch + 1, holder = $1, lease_until = ${EXPIRY}
             WHERE id = (SELECT id FROM ledger_head WHERE ${FREE} FOR UPDATE SKIP LOCKED)
             RETURNING epoch, position, hash`,
      values: [holder, leaseMs],
    });
    return taken.rows[0];
  }

  async renew(epoch: number, leaseMs: number): Promise<boolean> {
    const { rowCount } = await this.database.urgent({
      name: 'lease-renew',
      text: `UPDATE ledger_head SET lease_until = ${EXPIRY} WHERE id = 1 AND epoch = $1 AND holder <> ''`,
      values: [epoch, leaseMs],
    });
    return rowCount === 1;
  }

  async resign(epoch: number): Promise<void> {
    await this.database.urgent({
      text: "UPDATE ledger_head SET holder = '', lease_until = '-infinity' WHERE id = 1 AND epoch = $1",
      values: [epoch],
    });
  }

  /**
   * Even a lone statement commits only when the protocol's closing Sync arrives. A writer that froze just
   * before sending it would lock the head row for good, and no timeout of Postgres covers that moment.
   */
  private async evict(locker: string): Promise<void> {
    await this.database.urgent({
      text: `SELECT pg_terminate_backend(pid) FROM pg_stat_activity
             WHERE backend_xid::text = $1 AND wait_event = 'ClientRead' AND usename = current_user`,
      values: [locker],
    });
  }
}
