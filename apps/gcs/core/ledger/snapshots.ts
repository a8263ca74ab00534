import { ledgerFormat, type Cursor, type LedgerEvent } from '#contracts';
import { emptyCluster, evolve, restoreChunk, Snapshot, type Cluster } from '#domain/cluster';
import { loadState, sleep, type Clock } from '#runtime';
import type { GcsPorts } from '../ports.js';

const DEFAULT_EVERY = 20_000;

export function entitiesIn({ nodes, jobs, attempts, groups }: Cluster): number {
  return nodes.size + jobs.size + attempts.size + groups.size;
}

/** Takes a snapshot once the tail is as long as the live state is large, so neither restarts nor writes grow with history. */
export class Snapshotter {
  private saving = false;
  private unwritten: Snapshot | undefined;

  constructor(
    private readonly ports: GcsPorts,
    private readonly cluster: Cluster,
    private position: number,
  ) {}

  /** Only between commits, when the state holds nothing uncommitted. */
  takeIfDue(at: Cursor): void {
    const every = Math.max(this.ports.settings.snapshotEvery ?? DEFAULT_EVERY, entitiesIn(this.cluster));
    if (this.saving || at.position - this.position < every) return;
    this.take(at).catch((err: unknown) => this.ports.host.log.warn({ err }, 'cannot save a snapshot'));
  }

  beforeEvent(event: LedgerEvent): void {
    this.unwritten?.beforeEvent(event);
  }

  /** Decisions go on between the chunks. */
  async take({ position, hash }: Cursor): Promise<void> {
    const { store, host } = this.ports;
    this.saving = true;
    this.position = position;
    try {
      const chunks: string[] = [];
      this.unwritten = new Snapshot(this.cluster);
      for (const chunk of this.unwritten.chunks()) {
        chunks.push(chunk);
        await sleep(host.clock, 0);
      }
      this.unwritten = undefined;
      await store.saveSnapshot({ position, hash }, chunks);
    } finally {
      this.saving = false;
      this.unwritten = undefined;
    }
  }
}

/** In one piece, a large state would outlast the leader's lease. */
async function restoreInSlices(clock: Clock, chunks: readonly string[]): Promise<Cluster> {
  const cluster = emptyCluster();
  for (const chunk of chunks) {
    restoreChunk(cluster, chunk);
    await sleep(clock, 0);
  }
  return cluster;
}

/** The state at `head`: the latest snapshot, and the events after it. */
export async function loadCluster(ports: GcsPorts, head: Cursor): Promise<[Cluster, Snapshotter]> {
  const { state, cursor, snapshotPosition, discarded } = await loadState(ports.store, head.position, {
    format: ledgerFormat,
    empty: emptyCluster,
    restore: (chunks) => restoreInSlices(ports.host.clock, chunks),
    evolve,
  });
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
