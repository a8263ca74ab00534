import type { Load, NodeTile } from '#contracts';
import { loadOf, tileOf, useOf, type Cluster } from '#domain/cluster';
import type { Clock } from '#runtime';

/** A walk over the state waits a millisecond for this many entities, which keeps it near 1% of gcs's time. */
const ENTITIES_PER_MS = 5;

export const byTileName = (a: NodeTile, b: NodeTile): number => (a.name < b.name ? -1 : 1);

interface Figure<Value> {
  last?: { value: Value; position: number; atMs: number };
}

/**
 * Whole-cluster figures for dashboards. Each takes a walk over the state, so it is made once for everyone who
 * asks, and the less often the larger the cluster is.
 */
export class Overview {
  private readonly mapped: Figure<NodeTile[]> = {};
  private readonly measured: Figure<Load> = {};

  constructor(
    private readonly cluster: Cluster,
    private readonly clock: Clock,
  ) {}

  /** By name. */
  tiles(): NodeTile[] {
    const { cluster } = this;
    return this.renewed(this.mapped, cluster.nodes.size, () =>
      Array.from(cluster.nodes.values(), (node) => tileOf(node.name, useOf(cluster, node))).sort(byTileName),
    );
  }

  load(): Load {
    const { cluster } = this;
    return this.renewed(this.measured, cluster.nodes.size + cluster.jobs.size / 10, () => loadOf(cluster));
  }

  private renewed<Value>(figure: Figure<Value>, entities: number, walk: () => Value): Value {
    const { cluster, clock } = this;
    const { last } = figure;
    if (
      last &&
      (last.position === cluster.position || clock.elapsedMs() - last.atMs < entities / ENTITIES_PER_MS)
    )
      return last.value;
    figure.last = { value: walk(), position: cluster.position, atMs: clock.elapsedMs() };
    return figure.last.value;
  }
}
