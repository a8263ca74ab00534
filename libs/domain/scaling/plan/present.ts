import { addTo, type Cluster, type Node } from '../../cluster/index.js';
import type { Vacancy } from '../../placement/index.js';

export function gpusOf(cluster: Cluster, node: Node): Vacancy['gpus'] {
  return cluster.devices.gpusOn(node).map((gpu) => ({ ...gpu, memoryBytes: gpu.memoryBytes ?? 0 }));
}

/** Most pauses end with the next keepalive. Only a node that is short of memory under its load calls for another. */
export function presentVacancy(cluster: Cluster, node: Node): Vacancy {
  const free = { ...node.offer.resources };
  addTo(free, node.used, -1);
  return {
    node: node.name,
    labels: node.labels,
    free,
    freeTasks: node.offer.maxTasks - node.attempts.size,
    gpus: gpusOf(cluster, node),
    inventory: cluster.devices.versionFor(node),
    paused: node.pause?.reason === 'load' && node.attempts.size > 0,
    withheldBytes: node.withheldBytes,
  };
}
