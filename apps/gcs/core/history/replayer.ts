import { GENESIS, ledgerFormat, type Cursor, type SnapshotHeader } from '#contracts';
import { emptyCluster, evolve, restoreChunk, type Cluster } from '#domain/cluster';
import type { EventPages } from '../ledger/event-pages.js';
import type { GcsPorts } from '../ports.js';
import { Pacer } from '../pacer.js';

/** Makes past states of the whole cluster, between the decisions of the thread. */
export class Replayer {
  constructor(
    private readonly ports: Pick<GcsPorts, 'host' | 'store'>,
    private readonly pages: EventPages,
  ) {}

  /** The state of the last snapshot up to this position, or else that before the first event. */
  async startFor(position: number): Promise<Cluster> {
    const header = await this.ports.store.findSnapshot(position);
    return (header && (await this.restore(header, header.chunks))) ?? emptyCluster();
  }

  /** From its first chunks. Nothing, if it is of another version or timeline, or is gone. */
  async restore(header: SnapshotHeader, chunks: number): Promise<Cluster | undefined> {
    if (!(await this.pages.holds(header))) return undefined;
    const cluster = emptyCluster();
    for (let index = 0; index < chunks; index++) {
      const chunk = await this.ports.store.snapshotChunk(header.position, index);
      try {
        restoreChunk(cluster, chunk ?? '');
      } catch {
        return undefined;
      }
    }
    return cluster;
  }

  /** Applies one page of the events up to a later position, and gives the last of them. */
  async advance(cluster: Cluster, position: number): Promise<Cursor> {
    const entries = await this.pages.entriesAfter(cluster.position, position - cluster.position);
    await new Pacer(this.ports.host.clock).each(entries, (entry) =>
      evolve(cluster, ledgerFormat.decode(entry)),
    );
    return { position: cluster.position, hash: (entries.at(-1) ?? GENESIS).hash };
  }
}
