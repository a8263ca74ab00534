import { GENESIS, type Cursor, type LedgerEvent } from '#contracts';
import { emptyCluster, evolve, restoreCluster, type Cluster } from '#domain/cluster';
import type { EventStore, Log } from '#runtime';

const PAGE_BYTES = 4 * 2 ** 20;

export interface Loaded {
  cluster: Cluster;
  /** The position of the snapshot that it started from; absent if that one was unusable. */
  snapshotPosition: number | undefined;
}

async function fromSnapshot(store: EventStore, log: Log, head: Cursor): Promise<Loaded & { cursor: Cursor }> {
  const header = await store.findSnapshot(head.position);
  if (!header) return { cluster: emptyCluster(), cursor: GENESIS, snapshotPosition: 0 };
  const chunks: string[] = [];
  for (let index = 0; index < header.chunks; index++)
    chunks.push((await store.snapshotChunk(header.position, index)) ?? '');
  try {
    return { cluster: restoreCluster(chunks), cursor: header, snapshotPosition: header.position };
  } catch (err) {
    log.warn({ err, position: header.position }, 'cannot use the snapshot; replaying the whole ledger');
    return { cluster: emptyCluster(), cursor: GENESIS, snapshotPosition: undefined };
  }
}

/** The state at `head`: the latest snapshot, and the events after it. */
export async function loadCluster(store: EventStore, log: Log, head: Cursor): Promise<Loaded> {
  const { cursor: start, ...loaded } = await fromSnapshot(store, log, head);
  let cursor = start;
  while (cursor.position < head.position) {
    const entries = await store.read(cursor.position, {
      maxBytes: PAGE_BYTES,
      maxEntries: head.position - cursor.position,
    });
    if (entries.length === 0)
      throw new Error(`the ledger ends at ${cursor.position}, before its head at ${head.position}`);
    for (const entry of entries) {
      evolve(loaded.cluster, JSON.parse(entry.text) as LedgerEvent);
      cursor = entry;
    }
  }
  if (cursor.hash !== head.hash)
    throw new Error(`the hash at ${cursor.position} is not that of the ledger's head`);
  return loaded;
}
