import type { BerthClient } from '#client';
import { ledgerFormat, type SnapshotHeader } from '#contracts';
import { emptyCluster, evolve, restoreChunk, type Cluster } from '#domain/cluster';
import { sleep } from '../live/time.js';

/** Work is done in slices of this length, so that the page keeps drawing. */
const SLICE_MS = 10;
const CACHED_EVENTS = 200_000;
/** About how many events take as long to apply as one chunk of a snapshot. */
const EVENTS_PER_CHUNK = 1000;

export interface Journey {
  signal: AbortSignal;
  onProgress(fraction: number): void;
}

/** Rebuilds the cluster at any position in the browser: from the nearest snapshot, by gcs's own `evolve`. */
export class TimeMachine {
  private cluster = emptyCluster();
  private readonly texts = new Map<number, string>();
  private chunks = { position: 0, texts: [] as string[] };
  private turns: Promise<unknown> = Promise.resolve();
  private sliceEndMs = 0;

  constructor(private readonly client: Pick<BerthClient, 'query'>) {}

  /** The cluster that it gives is changed by a later visit. */
  visit(position: number, journey: Journey): Promise<Cluster> {
    const arrival = this.turns.then(() => this.travel(position, journey));
    this.turns = arrival.catch(() => undefined);
    return arrival;
  }

  private async travel(position: number, journey: Journey): Promise<Cluster> {
    const { signal } = journey;
    const { snapshot } = await this.client.query('snapshot.find', { atMost: position }, { signal });
    const isShortcut =
      snapshot && snapshot.position - this.cluster.position > snapshot.chunks * EVENTS_PER_CHUNK;
    if (this.cluster.position > position || isShortcut) this.cluster = await this.restore(snapshot, journey);

    const { cluster } = this;
    const start = cluster.position;
    while (cluster.position < position) {
      const text = this.texts.get(cluster.position + 1) ?? (await this.readAfter(cluster.position, signal));
      evolve(cluster, ledgerFormat.decode({ position: cluster.position + 1, text }));
      if (performance.now() > this.sliceEndMs)
        await this.pause(journey, (cluster.position - start) / (position - start));
    }
    return cluster;
  }

  /** A snapshot that was pruned meanwhile, or is of another release, gives way to the one before it. */
  private async restore(snapshot: SnapshotHeader | undefined, journey: Journey): Promise<Cluster> {
    const { signal } = journey;
    const cluster = emptyCluster();
    if (!snapshot?.position) return cluster;
    const { position, chunks } = snapshot;
    if (this.chunks.position !== position) this.chunks = { position, texts: [] };
    for (let index = 0; index < chunks; index++) {
      const chunk = (this.chunks.texts[index] ??=
        (await this.client.query('snapshot.read', { position, index }, { signal })).chunk ?? '');
      try {
        restoreChunk(cluster, chunk);
      } catch {
        const earlier = await this.client.query('snapshot.find', { atMost: position - 1 }, { signal });
        return this.restore(earlier.snapshot, journey);
      }
      if (performance.now() > this.sliceEndMs) await this.pause(journey, index / chunks);
    }
    return cluster;
  }

  private async readAfter(after: number, signal: AbortSignal): Promise<string> {
    const { entries } = await this.client.query('events.list', { after }, { signal });
    if (entries[0]?.position !== after + 1) throw new Error(`the ledger ends at position ${after}`);
    if (this.texts.size > CACHED_EVENTS) this.texts.clear();
    for (const { position, text } of entries) this.texts.set(position, text);
    return entries[0].text;
  }

  private async pause({ signal, onProgress }: Journey, fraction: number): Promise<void> {
    onProgress(fraction);
    await sleep(0);
    signal.throwIfAborted();
    this.sliceEndMs = performance.now() + SLICE_MS;
  }
}
