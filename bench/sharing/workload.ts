import type { JobSpec } from '#contracts';
import { offerOf, type History, type PastJob } from '#domain/whatif';

export const HOUR_MS = 3_600_000;
export const GPUS_PER_NODE = 8;
const GIB = 2 ** 30;

/** A gang with a member on each node, if it has several. It asks for so little else that only GPUs are scarce. */
export function gpuJob(gpus: number, nodes = 1): JobSpec {
  const count = gpus / nodes;
  return {
    command: ['train'],
    demand: { cpuMillis: 4000 * count, memoryBytes: 32 * GIB * count, gpu: { count, shareMillis: 1000 } },
    tasks: nodes,
    gang: nodes > 1 ? 'PACK' : undefined,
    priority: 0,
    retries: 0,
    graceMs: 10_000,
  };
}

export function historyOf(jobs: PastJob[], nodeCount: number): History {
  const gpus = Array.from({ length: GPUS_PER_NODE }, () => 'V100');
  const nodes = Array.from({ length: nodeCount }, (_, at) => {
    const name = `gpu-${at}`;
    return { name, offer: offerOf(name, { cpuMillis: 64_000, memoryBytes: 512 * GIB, gpus }) };
  });
  return { jobs, nodes, skipped: [], notes: [] };
}
