import type { LoadSample } from '#contracts';
import { loadOf, type Cluster } from '#domain/cluster';
import type { Clock } from '#runtime';

const KEPT_SAMPLES = 600;
/** A walk over the state waits a millisecond for this many entities, which keeps it near 1% of gcs's time. */
const ENTITIES_PER_MS = 5;

/** The cluster's load over time. */
export class Sampler {
  private samples: LoadSample[] = [];
  private sampled = { position: -1, atMs: -Infinity };

  constructor(
    private readonly cluster: Cluster,
    private readonly clock: Clock,
  ) {}

  /** Oldest first. Each holds until the next, and the last one is of this moment. */
  history(): LoadSample[] {
    this.sampleIfDue();
    return [...this.samples, ...this.samples.slice(-1).map((last) => ({ ...last, atMs: this.clock.now() }))];
  }

  sampleIfDue(): void {
    const { cluster, clock } = this;
    const pauseMs = (cluster.nodes.size + cluster.jobs.size / 10) / ENTITIES_PER_MS;
    if (this.sampled.position === cluster.position || clock.elapsedMs() < this.sampled.atMs + pauseMs) return;
    this.sampled = { position: cluster.position, atMs: clock.elapsedMs() };
    this.samples.push({ ...loadOf(cluster), atMs: clock.now() });
    if (this.samples.length > KEPT_SAMPLES) this.thin();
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
