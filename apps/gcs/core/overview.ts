import type { NodeTile } from '#contracts';
import { tileOf, useOf, type Cluster } from '#domain/cluster';
import type { Clock } from '#runtime';

/** A walk over the state waits a millisecond for this many entities, which keeps it near 1% of gcs's time. */
const ENTITIES_PER_MS = 5;

export const byTileName = (a: NodeTile, b: NodeTile): number => (a.name < b.name ? -1 : 1);

/**
 * Whole-cluster figures for dashboards. Each takes a walk over the state, so it is made once for everyone who
 * asks, and the less often the larger the cluster is.
 */
export class Overview {
  private mapped = { position: -1, atMs: -Infinity, tiles: [] as NodeTile[] };

  constructor(
    private readonly cluster: Cluster,
    private readonly clock: Clock,
  ) {}

  /** By name. */
  tiles(): NodeTile[] {
    const { cluster, clock } = this;
    if (this.isDue(this.mapped, cluster.nodes.size)) {
      const tiles = Array.from(cluster.nodes.values(), (node) => tileOf(node.name, useOf(cluster, node)));
      tiles.sort(byTileName);
      this.mapped = { position: cluster.position, atMs: clock.elapsedMs(), tiles };
    }
    return this.mapped.tiles;
  }

  private isDue(last: { position: number; atMs: number }, entities: number): boolean {
    const waitedMs = this.clock.elapsedMs() - last.atMs;
    return last.position !== this.cluster.position && waitedMs >= entities / ENTITIES_PER_MS;
  }
}
