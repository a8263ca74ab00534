import { GENESIS, type Cursor, type SnapshotHeader } from '#contracts';
import { emptyCluster, Snapshot, snapshotOf, type Cluster } from '#domain/cluster';
import { sha256Hex } from '#runtime';
import type { EventPages } from '../ledger/event-pages.js';
import { entitiesIn } from '../ledger/snapshots.js';
import type { GcsPorts, KeptSnapshot } from '../ports.js';
import { Pacer } from '../pacer.js';
import type { Replayer } from './replayer.js';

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
    private readonly replayer: Replayer,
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
    const latest = due + Math.max(gap, 2 * entitiesIn(this.live));
    const taken = await store.findSnapshot(Math.min(head, latest));
    if (taken && taken.position >= due && (await this.isUsable(taken))) {
      await this.keep(taken);
      return true;
    }
    if (head <= latest) return false;
    const cluster = replayed ?? (await this.replayer.startFor(this.position));
    let at = GENESIS;
    while (cluster.position < due) at = await this.replayer.advance(cluster, due);
    const pacer = new Pacer(this.ports.host.clock);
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
    return header.position > this.termStart
      ? this.pages.holds(header)
      : !!(await this.replayer.restore(header, 1));
  }
}
