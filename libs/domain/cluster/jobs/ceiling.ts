import { NODE_TYPE_LABEL, type Labels, type Resources } from '#contracts';
import { covers } from '../amounts.js';
import type { Cluster } from '../cluster.js';
import { matchesSelector } from '../selector.js';
import { groupOf } from './evolve.js';
import type { Job } from './job.js';

interface Home {
  capacity: Resources;
  gpus: () => number;
  labels?: Labels;
  copies: number;
  /** A reservation above this would be vetoed for ever, so the task would neither run nor fail. */
  usableBytes?: number;
}

/** Where the job's tasks could ever run: its bundles, or else the living nodes and those that can be launched. */
function* homesOf(cluster: Cluster, job: Job): Generator<Home> {
  const group = groupOf(cluster, job);
  if (group) {
    for (const { index, demand } of group.bundles) {
      if ((job.spec.bundle ?? index) === index)
        yield { capacity: demand, gpus: () => demand.gpu?.count ?? 0, copies: 1 };
    }
    return;
  }
  const usableByType = new Map<string | undefined, number | undefined>();
  for (const node of cluster.nodes.values()) {
    if (node.life !== 'alive') continue;
    const { resources: capacity, usableBytes } = node.offer;
    usableByType.set(node.labels[NODE_TYPE_LABEL], usableBytes);
    yield {
      capacity,
      gpus: () => cluster.devices.gpusOn(node).length,
      labels: node.labels,
      copies: 1,
      usableBytes,
    };
  }
  for (const { name, resources, gpus, labels, max } of cluster.nodeTypes.values()) {
    yield {
      capacity: resources,
      gpus: () => gpus?.count ?? 0,
      labels: { ...labels, [NODE_TYPE_LABEL]: name },
      copies: max,
      usableBytes: usableByType.get(name),
    };
  }
}

/** The largest reservation with which a task, or all of a gang, could still be placed. */
export function memoryCeiling(cluster: Cluster, job: Job): number {
  const { demand, gang, tasks, maxMemoryBytes = Infinity } = job.spec;
  const copiesBySize = new Map<number, number>();
  for (const { capacity, gpus, labels, copies, usableBytes } of homesOf(cluster, job)) {
    const suits =
      covers(capacity, demand) &&
      (!labels || matchesSelector(labels, demand.selector)) &&
      (!demand.gpu || gpus() >= demand.gpu.count);
    const size = Math.min(capacity.memoryBytes, usableBytes ?? Infinity);
    if (suits && copies > 0) copiesBySize.set(size, (copiesBySize.get(size) ?? 0) + copies);
  }
  const members = gang ? tasks : 1;
  const holdsAll = (memoryBytes: number): boolean => {
    let seats = 0;
    for (const [size, copies] of copiesBySize) {
      const each = Math.floor(size / memoryBytes);
      if (gang !== 'STRICT_PACK' || each >= members)
        seats += copies * (gang === 'STRICT_SPREAD' ? Math.min(each, 1) : each);
    }
    return seats >= members;
  };
  let [low, high] = [0, Math.min(maxMemoryBytes, Math.max(0, ...copiesBySize.keys()))];
  while (low < high) {
    const middle = Math.ceil((low + high) / 2);
    if (holdsAll(middle)) low = middle;
    else high = middle - 1;
  }
  return low;
}
