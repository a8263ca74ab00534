import type { Cursor, LedgerEvent } from '#contracts';
import { Database, PostgresEventStore } from '#event-store';
import { chain, eventText, type EventStore, type Head } from '#runtime';
import { until } from '#servers';
import type { TestCluster } from './test-cluster.js';

const LEASE_MS = 60_000;

/** Appends events to a cluster's ledger in the place of its gcs, which is down meanwhile. */
export class PastWriter {
  private appending: Promise<void> = Promise.resolve();

  private constructor(
    private readonly database: Database,
    readonly store: EventStore,
    private head: Head,
  ) {}

  static async open(cluster: TestCluster): Promise<PastWriter> {
    cluster.hold('gcs');
    await cluster.signal('gcs', 'SIGINT');
    await until(() => !cluster.pid('gcs'), 'gcs to exit');
    const database = new Database({ url: cluster.databaseUrl() });
    const store = new PostgresEventStore(database);
    return new PastWriter(
      database,
      store,
      await until(() => store.acquire('the past', LEASE_MS), 'the lease'),
    );
  }

  get cursor(): Cursor {
    return { position: this.head.position, hash: this.head.hash };
  }

  /** It returns once the batch before is stored, so that the next can be made meanwhile. */
  async append(events: LedgerEvent[]): Promise<void> {
    const fence = this.head;
    let last = this.cursor;
    const entries = events.map((event) => (last = chain(last, eventText(event))));
    this.head = { epoch: fence.epoch, position: last.position, hash: last.hash };
    await this.appending;
    this.appending = this.store.append(fence, { entries, replies: [], records: [] }).then((isStored) => {
      if (!isStored) throw new Error('a gcs has taken over');
    });
  }

  /** Stores the snapshot at the head, if one is given, and leaves the lease to gcs. */
  async close(snapshot?: string[]): Promise<void> {
    await this.appending;
    if (snapshot) await this.store.saveSnapshot(this.cursor, snapshot);
    await this.store.resign(this.head.epoch);
    await this.database.close();
  }
}
