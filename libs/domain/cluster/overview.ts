import type { Load, NodeState, NodeTile } from '#contracts';
import type { Cluster } from './cluster.js';
import { type Node, nodeStateOf, runningOn } from './entities.js';

/** A tuple, since the history index stores one for each change. */
export type NodeUse = [
  state: NodeState,
  paused: 0 | 1,
  quarantined: 0 | 1,
  runningTasks: number,
  usedCpuMillis: number,
  cpuMillis: number,
  usedMemoryBytes: number,
  memoryBytes: number,
  usedGpuMillis: number,
  gpuMillis: number,
];

export function useOf({ devices }: Cluster, node: Node): NodeUse {
  const { used, offer, pause, quarantines } = node;
  const gpus = devices.gpusOn(node);
  return [
    nodeStateOf(node),
    pause ? 1 : 0,
    quarantines.length > 0 ? 1 : 0,
    runningOn(node),
    used.cpuMillis,
    offer.resources.cpuMillis,
    used.memoryBytes,
    offer.resources.memoryBytes,
    gpus.reduce((sum, gpu) => sum + 1000 - gpu.freeMillis, 0),
    1000 * gpus.length,
  ];
}

/** Rounded up, so that only an idle node reads 0. */
function percentOf(used: number, total: number): number {
  return used === 0 ? 0 : Math.min(100, Math.ceil((100 * used) / total));
}

export function tileOf(name: string, use: NodeUse): NodeTile {
  const [state, paused, quarantined, , usedCpu, cpu, usedMemory, memory, usedGpu, gpu] = use;
  return {
    name,
    state,
    paused: paused ? true : undefined,
    quarantined: quarantined ? true : undefined,
    cpu: percentOf(usedCpu, cpu),
    memory: percentOf(usedMemory, memory),
    gpu: gpu > 0 ? percentOf(usedGpu, gpu) : undefined,
  };
}

export function sumLoad(nodes: Iterable<NodeUse>, waitingTasks: number): Load {
  const load: Load = {
    cpuMillis: { used: 0, total: 0 },
    memoryBytes: { used: 0, total: 0 },
    gpuMillis: { used: 0, total: 0 },
    runningTasks: 0,
    waitingTasks,
  };
  const add = (sum: Load['cpuMillis'], used: number, total: number): void => {
    sum.used += used;
    sum.total += total;
  };
  for (const [state, , , running, usedCpu, cpu, usedMemory, memory, usedGpu, gpu] of nodes) {
    load.runningTasks += running;
    if (state === 'DEAD' || state === 'RETIRED') continue;
    add(load.cpuMillis, usedCpu, cpu);
    add(load.memoryBytes, usedMemory, memory);
    add(load.gpuMillis, usedGpu, gpu);
  }
  return load;
}

export function loadOf(cluster: Cluster): Load {
  let waitingTasks = 0;
  for (const job of cluster.jobs.values()) waitingTasks += job.tasks.waitingCount;
  return sumLoad(
    Array.from(cluster.nodes.values(), (node) => useOf(cluster, node)),
    waitingTasks,
  );
}
