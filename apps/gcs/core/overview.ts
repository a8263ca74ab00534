import type { LoadSample, NodeTile } from '#contracts';
import { loadOf, tileOf, type Cluster } from '#domain/cluster';
import type { Clock } from '#runtime';

const KEPT_SAMPLES = 600;
/** A walk over the state waits a millisecond for this many entities, which keeps it near 1% of gcs's time. */
const ENTITIES_PER_MS = 5;

/**
 * Whole-cluster figures for dashboards. Each takes a walk over the state, so it is made once for everyone who
 * asks, and the less often the larger the cluster is.
 */
export class Overview {
  private samples: LoadSample[] = [];
  private sampled = { position: -1, atMs: -Infinity };
  private mapped = { position: -1, atMs: -Infinity, tiles: [] as NodeTile[] };

  constructor(
    private readonly cluster: Cluster,
    private readonly clock: Clock,
  ) {}

  /** By name. */
  tiles(): NodeTile[] {
    const { cluster, clock } = this;
    if (this.isDue(this.mapped, cluster.nodes.size)) {
      const tiles = [...cluster.nodes.values()].map((node) => tileOf(cluster, node));
      tiles.sort((a, b) => (a.name < b.name ? -1 : 1));
      this.mapped = { position: cluster.position, atMs: clock.elapsedMs(), tiles };
    }
    return this.mapped.tiles;
  }

  /** Oldest first. Each holds until the next, and the last one is of this moment. */
  history(): LoadSample[] {
    this.sampleIfDue();
    return [...this.samples, ...this.samples.slice(-1).map((last) => ({ ...last, atMs: this.clock.now() }))];
  }

  sampleIfDue(): void {
    const { cluster, clock } = this;
    if (!this.isDue(this.sampled, cluster.nodes.size + cluster.jobs.size / 10)) return;
    this.sampled = { position: cluster.position, atMs: clock.elapsedMs() };
    this.samples.push({ ...loadOf(cluster), atMs: clock.now() });
    if (this.samples.length > KEPT_SAMPLES) this.thin();
  }

  private isDue(last: { position: number; atMs: number }, entities: number): boolean {
    const waitedMs = this.clock.elapsedMs() - last.atMs;
    return last.position !== this.cluster.position && waitedMs >= entities / ENTITIES_PER_MS;
  }

  /** Drops the sample whose neighbours are closest for its age, so that the past blurs but stays. */
  private thin(): void {
    const nowMs = this.clock.now();
    const losses = this.samples.map(({ atMs }, index, all) => {
      const gapMs = (all[index + 1]?.atMs ?? Infinity) - (all[index - 1]?.atMs ?? -Infinity);
      return gapMs / Math.max(nowMs - atMs, 1);
    });
    this.samples.splice(losses.indexOf(Math.min(...losses)), 1);
  }
}
