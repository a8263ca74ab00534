import type { NodeType } from '#contracts';
import { nodeInfoOf, type Cluster, type Node } from '../../cluster/index.js';
import type { Fleet } from '../fleet.js';
import { declaredSample, type Sample } from './moulds.js';

const SAMPLE_KEPT_MS = 3_600_000;
const HARD_CLAIM_KEPT_MS = 60_000;

/** What one plan leaves to the next. Losing it costs a launch or a search, and nothing else. */
export class Experience {
  /** The keys of demands whose device search was given up. */
  readonly hardClaims = new Set<string>();
  private hardSinceMs = 0;
  private readonly samples = new Map<string, { spec: string; sample: Sample; atMs: number }>();

  /**
   * A real node often has less than its type declares. Judged by the type alone, work that falls in the
   * gap would bring up node after node and run on none. So the newest node stands for its type.
   */
  learn(cluster: Cluster, fleet: Fleet, nowMs: number): void {
    if (nowMs - this.hardSinceMs > HARD_CLAIM_KEPT_MS) {
      this.hardClaims.clear();
      this.hardSinceMs = nowMs;
    }
    for (const [name, { atMs }] of this.samples) if (nowMs - atMs > SAMPLE_KEPT_MS) this.samples.delete(name);
    const newest = new Map<string, [NodeType, Node]>();
    for (const { id, spec } of fleet.instances.values()) {
      const node = cluster.nodes.get(id);
      if (node?.life === 'alive') newest.set(spec.name, [spec, node]);
    }
    for (const [name, [spec, node]] of newest) {
      const gpus = nodeInfoOf(cluster.devices, node).gpus.map((gpu) => ({ ...gpu, freeMillis: 1000 }));
      const sample = { ...node.offer, gpus, withheldBytes: node.withheldBytes };
      this.samples.set(name, { spec: JSON.stringify(spec), sample, atMs: nowMs });
    }
  }

  /** A type that was applied anew is taken at its word again. */
  sampleOf(type: NodeType): Sample {
    const known = this.samples.get(type.name);
    return known?.spec === JSON.stringify(type) ? known.sample : declaredSample(type);
  }
}
