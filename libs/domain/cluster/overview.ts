import type { Load, NodeTile } from '#contracts';
import type { Cluster } from './cluster.js';
import { type Node, nodeStateOf, runningOn } from './entities.js';

function gpuMillisOf({ devices }: Cluster, node: Node): Load['gpuMillis'] {
  const gpus = devices.gpusOn(node);
  return { used: gpus.reduce((sum, gpu) => sum + 1000 - gpu.freeMillis, 0), total: 1000 * gpus.length };
}

/** Rounded up, so that only an idle node reads 0. */
function percentOf(used: number, total: number): number {
  return used === 0 ? 0 : Math.min(100, Math.ceil((100 * used) / total));
}

export function tileOf(cluster: Cluster, node: Node): NodeTile {
  const { name, used, offer, pause } = node;
  const gpu = gpuMillisOf(cluster, node);
  return {
    name,
    state: nodeStateOf(node),
    paused: pause && true,
    cpu: percentOf(used.cpuMillis, offer.resources.cpuMillis),
    memory: percentOf(used.memoryBytes, offer.resources.memoryBytes),
    gpu: gpu.total > 0 ? percentOf(gpu.used, gpu.total) : undefined,
  };
}

export function loadOf(cluster: Cluster): Load {
  const load: Load = {
    cpuMillis: { used: 0, total: 0 },
    memoryBytes: { used: 0, total: 0 },
    gpuMillis: { used: 0, total: 0 },
    runningTasks: cluster.attempts.size,
    waitingTasks: 0,
  };
  for (const node of cluster.nodes.values()) {
    load.runningTasks -= node.attempts.size - runningOn(node);
    if (node.life !== 'alive') continue;
    for (const key of ['cpuMillis', 'memoryBytes'] as const) {
      load[key].used += node.used[key];
      load[key].total += node.offer.resources[key];
    }
    const gpu = gpuMillisOf(cluster, node);
    load.gpuMillis.used += gpu.used;
    load.gpuMillis.total += gpu.total;
  }
  for (const job of cluster.jobs.values()) load.waitingTasks += job.tasks.waitingCount;
  return load;
}
