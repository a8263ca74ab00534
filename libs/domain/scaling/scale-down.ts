import type { ScalingFact } from '#contracts';
import { isEmpty, type Cluster } from '../cluster/index.js';
import { about, isServing, type Fleet } from './fleet.js';

/** The idle drains that are due, the longest idle first, and how long it is until the next one may be. */
export function scaleDown(
  cluster: Cluster,
  fleet: Fleet,
  /** Nodes that pending work counts on, such as the early ones of a gang. */
  needed: ReadonlySet<string>,
  /** Negative while the node keeps results. */
  idleMs: (node: string) => number,
): { facts: ScalingFact[]; waitMs: number } {
  const serving = [...fleet.instances.values()].filter((instance) => isServing(cluster, instance));
  const counts = new Map<string, number>();
  for (const { spec } of serving) counts.set(spec.name, (counts.get(spec.name) ?? 0) + 1);
  const idle = serving.filter(({ id, state }) => {
    const node = cluster.nodes.get(id);
    return state === 'RUNNING' && node && isEmpty(node) && !needed.has(id);
  });
  const facts: ScalingFact[] = [];
  let waitMs = Infinity;
  for (const instance of idle.sort((a, b) => idleMs(b.id) - idleMs(a.id))) {
    const { name } = instance.spec;
    const { min, idleTimeoutMs } = cluster.nodeTypes.get(name) ?? { ...instance.spec, min: 0 };
    const count = counts.get(name) ?? 0;
    const leftMs = idleTimeoutMs - idleMs(instance.id);
    if (count <= min) continue;
    if (leftMs > 0) {
      waitMs = Math.min(waitMs, leftMs);
      continue;
    }
    counts.set(name, count - 1);
    const reason = `its node was idle for ${idleTimeoutMs / 1000} s`;
    facts.push({ type: 'instance.draining', data: { ...about(instance), cause: 'idle', reason } });
  }
  return { facts, waitMs };
}
