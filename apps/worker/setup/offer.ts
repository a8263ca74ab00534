import { createRequire } from 'node:module';
import { availableParallelism, totalmem } from 'node:os';
import { gpuSlice, type NodeOffer, nodeOffer, parse, type ResourceSlice } from '#contracts';
import { admitsWhenIdle, type Cgroup, cgroupFolder, memoryLimit } from '#domain/admission';
import type { Log } from '#runtime';
import { descendantsOf, factsOf } from '../machine/processes.js';
import { readText } from '../machine/read-text.js';
import { declaredGpus, discoverGpus } from './gpus.js';
import type { WorkerOptions } from './options.js';

/** Of a limit that is not the worker's own, the system and the worker itself always use a part. */
const USABLE_SHARE = 0.9;

export interface OfferFacts {
  node: string;
  address: string;
  cgroup: Cgroup | undefined;
  declared: ResourceSlice[];
  /** Keepers that an earlier worker left. */
  keeperPids: number[];
}

/** A container's quota does not show in the number of processors. */
function cpuMillisOf(cgroup: Cgroup | undefined): number {
  const [quota, period] =
    (cgroup && readText(`${cgroupFolder(cgroup)}/cpu.max`))?.split(' ').map(Number) ?? [];
  const quotaMillis = quota && period ? Math.ceil((1000 * quota) / period) : Infinity;
  return Math.min(availableParallelism() * 1000, quotaMillis > 0 ? quotaMillis : Infinity);
}

/** The worker, the shell or init program that started it, and its tasks. */
function ownProcesses(keeperPids: number[]): Set<number> {
  const own = new Set([process.pid, ...keeperPids, ...descendantsOf([process.pid, ...keeperPids])]);
  for (let pid = process.ppid; pid > 0 && !own.has(pid); pid = factsOf(pid)?.parent ?? 0) own.add(pid);
  return own;
}

export async function offerOf(options: WorkerOptions, facts: OfferFacts, log: Log): Promise<NodeOffer> {
  const { cgroup } = facts;
  const gpus =
    options.gpus === undefined
      ? await discoverGpus(log)
      : declaredGpus(options.gpus, options.gpuModel, options.gpuMemory);
  const slices = [...(gpus.length > 0 ? [gpuSlice(facts.node, gpus)] : []), ...facts.declared];
  const own = ownProcesses(facts.keeperPids);
  const limitBytes = Math.min(totalmem(), memoryLimit(readText, cgroup)?.bytes ?? Infinity);
  const memoryBytes = options.memory ?? limitBytes;
  const hasOwnLimit = admitsWhenIdle(readText, cgroup, (pid) => own.has(pid));
  const usableBytes = hasOwnLimit ? limitBytes : Math.floor(limitBytes * USABLE_SHARE);
  const { version } = createRequire(import.meta.url)('berth/package.json') as { version: string };
  return parse(nodeOffer, {
    resources: {
      cpuMillis: options.cpu ?? cpuMillisOf(cgroup),
      memoryBytes,
      ...(options.resource && { custom: options.resource }),
    },
    labels: options.label ?? {},
    address: facts.address,
    maxTasks: options.maxTasks,
    admitsWhenIdle: hasOwnLimit,
    ...(usableBytes < memoryBytes && { usableBytes }),
    ...(slices.length > 0 && { slices }),
    version,
  });
}
