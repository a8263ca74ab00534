// A dump does not list nodes, but a node has at least what its jobs held at once, and a busy one has little more.
import { LIMITS } from '#contracts';
import type { PastNode } from '#domain/whatif';
import { MAX_NODE_GPUS, MAX_NODES, nodeOf, UNKNOWN_MODEL } from '../fleet/nodes.js';
import { expandHostList } from '../../slurm/host-list.js';
import { invalidAt } from '../invalid-at.js';
import type { Allocation } from './sacct-row.js';

/** A job on its nodes. */
export interface Stay {
  hosts: string[];
  startMs: number;
  runMs: number | undefined;
  allocation: Allocation;
}

/** None if the list cannot be read, as when sacct has cut it short. */
export function hostsIn(nodeList: string): string[] {
  return nodeList.endsWith('+') ? [] : (expandHostList(nodeList, LIMITS.gangSize) ?? []);
}

export function inferNodes(stays: readonly Stay[]): PastNode[] {
  const byHost = new Map<string, Stay[]>();
  for (const stay of stays)
    for (const host of stay.hosts) if (!byHost.get(host)?.push(stay)) byHost.set(host, [stay]);
  if (byHost.size > MAX_NODES) throw invalidAt('NodeList', `names more than ${MAX_NODES} nodes`);
  return [...byHost]
    .sort(([a], [b]) => a.localeCompare(b, 'en', { numeric: true }))
    .map(([host, own]) => inferNode(host, own));
}

function inferNode(host: string, stays: Stay[]): PastNode {
  // At one instant, ends come before starts.
  const steps = stays
    .flatMap(({ startMs, runMs = 0, allocation }) => [
      { atMs: startMs, sign: 1, allocation },
      { atMs: startMs + runMs, sign: -1, allocation },
    ])
    .sort((a, b) => a.atMs - b.atMs || a.sign - b.sign);
  /** The most that was held at once, and at least what any one job held. */
  const peakOf = (
    part: (allocation: Allocation) => number,
    isExact: (allocation: Allocation) => boolean,
  ): number => {
    let held = 0;
    let peak = 0;
    for (const { sign, allocation } of steps) {
      if (isExact(allocation)) held += sign * part(allocation);
      peak = Math.max(peak, held, part(allocation));
    }
    return peak;
  };
  // Slurm spreads cores and memory unevenly. Adding up equal parts would, over a long dump, find a peak that never was.
  const isOnOneNode = ({ nodes }: Allocation): boolean => nodes === 1;
  const hasEvenGpus = ({ gpus, nodes }: Allocation): boolean => gpus % nodes === 0;
  const gpusOf = ({ gpus, nodes }: Allocation): number => Math.ceil(gpus / nodes);
  const withGpus = stays.map(({ allocation }) => allocation).filter(({ gpus }) => gpus > 0);
  const gpuModels = [...new Set(withGpus.flatMap(({ gotModel }) => gotModel ?? []))].flatMap((model) =>
    Array<string>(peakOf((held) => (held.gotModel === model ? gpusOf(held) : 0), hasEvenGpus)).fill(model),
  );
  const unnamed = Math.max(0, peakOf(gpusOf, hasEvenGpus) - gpuModels.length);
  return nodeOf(host, {
    cpuMillis: 1000 * peakOf(({ cores, nodes }) => Math.ceil(cores / nodes), isOnOneNode),
    memoryBytes: peakOf(({ memoryBytes, nodes }) => Math.ceil(memoryBytes / nodes), isOnOneNode),
    gpus: [...gpuModels, ...Array<string>(unnamed).fill(gpuModels[0] ?? UNKNOWN_MODEL)].slice(
      0,
      MAX_NODE_GPUS,
    ),
  });
}
