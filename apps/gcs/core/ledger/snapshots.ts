import { ledgerFormat, type Cursor } from '#contracts';
import { emptyCluster, evolve, restoreCluster, snapshotOf, type Cluster } from '#domain/cluster';
import { loadState } from '#runtime';
import type { GcsPorts } from '../ports.js';

const DEFAULT_EVERY = 20_000;
const CLUSTER_FOLD = { format: ledgerFormat, empty: emptyCluster, restore: restoreCluster, evolve };

/** Takes a snapshot once the tail is as long as the live state is large, so neither restarts nor writes grow with history. */
export class Snapshotter {
  private saving = false;

  constructor(
    private readonly ports: GcsPorts,
    private readonly cluster: Cluster,
    private position: number,
  ) {}

  /** Only between commits, when the state holds nothing uncommitted. */
  takeIfDue(at: Cursor): void {
    const { nodes, jobs, attempts, groups } = this.cluster;
    const every = Math.max(
      this.ports.settings.snapshotEvery ?? DEFAULT_EVERY,
      nodes.size + jobs.size + attempts.size + groups.size,
    );
    if (this.saving || at.position - this.position < every) return;
    this.take(at).catch((err: unknown) => this.ports.host.log.warn({ err }, 'cannot save a snapshot'));
  }

  async take({ position, hash }: Cursor): Promise<void> {
    this.saving = true;
    this.position = position;
    try {
      await this.ports.store.saveSnapshot({ position, hash }, snapshotOf(this.cluster));
    } finally {
      this.saving = false;
    }
  }
}

/** The state at `head`: the latest snapshot, and the events after it. */
export async function loadCluster(ports: GcsPorts, head: Cursor): Promise<[Cluster, Snapshotter]> {
  const { state, cursor, snapshotPosition, discarded } = await loadState(
    ports.store,
    head.position,
    CLUSTER_FOLD,
  );
  if (cursor.hash !== head.hash)
    throw new Error(`the hash at ${head.position} is not that of the ledger's head`);
  const snapshotter = new Snapshotter(ports, state, snapshotPosition);
  if (discarded) {
    ports.host.log.warn(discarded, 'cannot use the snapshot; replayed the whole ledger');
    // Followers start from the latest snapshot, so an unusable one must not stay the latest.
    await snapshotter.take(head);
  }
  return [state, snapshotter];
}
