import { ledgerFormat, type Cursor } from '#contracts';
import { emptyCluster, evolve, restoreCluster, type Cluster } from '#domain/cluster';
import { loadState, type EventStore, type Log } from '#runtime';

/** The state at `head`. `snapshotPosition` is absent if the latest snapshot was unusable. */
export async function loadCluster(
  store: EventStore,
  log: Log,
  head: Cursor,
): Promise<{ cluster: Cluster; snapshotPosition?: number }> {
  const fold = { format: ledgerFormat, empty: emptyCluster, restore: restoreCluster, evolve };
  const { state, cursor, snapshotPosition, discarded } = await loadState(store, head.position, fold);
  if (cursor.hash !== head.hash)
    throw new Error(`the hash at ${head.position} is not that of the ledger's head`);
  if (!discarded) return { cluster: state, snapshotPosition };
  log.warn(discarded, 'cannot use the snapshot; replayed the whole ledger');
  return { cluster: state };
}
