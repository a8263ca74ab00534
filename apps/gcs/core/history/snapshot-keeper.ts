import { GENESIS, ledgerFormat, type Cursor, type SnapshotHeader } from '#contracts';
import { emptyCluster, evolve, restoreChunk, Snapshot, snapshotOf, type Cluster } from '#domain/cluster';
import { sha256Hex } from '#runtime';
import type { EventPages } from '../ledger/event-pages.js';
import type { GcsPorts, KeptSnapshot } from '../ports.js';
import { Pacer } from './pacer.js';

/** The least distance. By default it is just under that of gcs's own snapshots, so that each of those can be kept. */
const LEAST_SHARE_OF_SECTION = 0.3;
/** The room that kept snapshots may take. */
const BYTES_PER_EVENT = 8;

/**
 * Keeps snapshots all along the ledger, as starting points of a replay. They are mostly those that gcs takes anyway.
 * Where it took none that this release can read, the keeper replays the events and takes its own.
 */
export class SnapshotKeeper {
  /** Differs between versions of the snapshot. */
  private readonly format = sha256Hex(snapshotOf(emptyCluster()).join()).slice(0, 16);
  private readonly termStart: number;
  private last: KeptSnapshot | undefined;
  /** The state at the last one, while the keeper is taking its own. */
  private replayed: Cluster | undefined;

  constructor(
    private readonly ports: Pick<GcsPorts, 'host' | 'store' | 'history'>,
    private readonly pages: EventPages,
    private readonly live: Cluster,
    private readonly sectionEvents: number,
  ) {
    this.termStart = live.position;
  }

  /** No snapshot is missing before it. */
  get position(): number {
    return this.last?.position ?? 0;
  }

  /** Keeps the next one, if that is due by this committed position. Says whether it did. */
  async keepNext(head: number): Promise<boolean> {
    const { store, history } = this.ports;
    const { replayed } = this;
    this.replayed = undefined;
    this.last ??= (await history.lastKept(this.format)) ?? { position: 0, bytes: 0 };
    const gap = Math.ceil(
      Math.max(this.sectionEvents * LEAST_SHARE_OF_SECTION, this.last.bytes / BYTES_PER_EVENT),
    );
    const due = this.last.position + gap;
    if (head < due) return false;
    // gcs takes its snapshots further apart when the live state is large.
    const { nodes, jobs, attempts, groups } = this.live;
    const latest = due + Math.max(gap, 2 * (nodes.size + jobs.size + attempts.size + groups.size));
    const taken = await store.findSnapshot(Math.min(head, latest));
    if (taken && taken.position >= due && (await this.isUsable(taken))) {
      await this.keep(taken);
      return true;
    }
    if (head <= latest) return false;
    const cluster = replayed ?? (await this.restoreLast());
    const pacer = new Pacer(this.ports.host.clock);
    const at = await this.replay(cluster, due, pacer);
    const chunks: string[] = [];
    for (const chunk of new Snapshot(cluster).chunks()) {
      chunks.push(chunk);
      await pacer.pauseIfDue();
    }
    // Events in memory may be of a timeline that a restore has taken from the database meanwhile.
    if (!(await this.keep(at, chunks)))
      throw new Error('the database no longer has the events of the snapshot');
    this.replayed = cluster;
    return true;
  }

  private async keep(at: Cursor, chunks?: string[]): Promise<boolean> {
    const { history } = this.ports;
    const kept = await history.keep(this.format, at, chunks);
    this.last = await history.lastKept(this.format);
    return kept;
  }

  /** One that was taken in this term is of this release. */
  private async isUsable(header: SnapshotHeader): Promise<boolean> {
    return header.position > this.termStart ? this.pages.holds(header) : !!(await this.restore(header, 1));
  }

  private async restoreLast(): Promise<Cluster> {
    const header = await this.ports.store.findSnapshot(this.position);
    return (header && (await this.restore(header, header.chunks))) ?? emptyCluster();
  }

  /** From its first chunks. Nothing, if it is of another version or timeline, or is gone. */
  private async restore(header: SnapshotHeader, chunks: number): Promise<Cluster | undefined> {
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

  private async replay(cluster: Cluster, position: number, pacer: Pacer): Promise<Cursor> {
    let last = GENESIS;
    while (cluster.position < position) {
      const entries = await this.pages.entriesAfter(cluster.position, position - cluster.position);
      await pacer.each(entries, (entry) => evolve(cluster, ledgerFormat.decode(entry)));
      last = entries.at(-1) ?? last;
    }
    return { position, hash: last.hash };
  }
}
