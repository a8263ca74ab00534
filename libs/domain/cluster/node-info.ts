// The ledger's nodes, bundles and node types, as the filters see them.
import {
  LIMITS,
  NODE_NAME_LABEL,
  NODE_TYPE_LABEL,
  type Demand,
  type Labels,
  type NodeType,
  type NodeView,
} from '#contracts';
import type { DeviceState, GpuState } from '../devices/index.js';
import {
  ANY_IMAGE,
  type BundleInfo,
  type Cause,
  copyOf,
  failedFilter,
  type GpuInfo,
  gpuMillisIn,
  type NodeInfo,
  remainder,
  resourcesOf,
  WHOLE_GPU_MILLIS,
} from '../fit/index.js';
import { type Bundle, type Node, runningOn } from './entities.js';
import { isClosed } from './failures/record.js';
import { isExclusive, presentLoad, peakLoad, roomBeside } from './preemption/load.js';

/** What a worker takes unless it is told otherwise. */
const DEFAULT_MAX_TASKS = 1024;

function maxTasksOf({ offer }: Node): number {
  return Math.min(offer.maxTasks, LIMITS.attemptsPerNode);
}

export function gpuInfoOf({ index, model, memoryBytes = 0, freeMillis }: GpuState): GpuInfo {
  return { index, model, memoryBytes, freeMillis };
}

function equalGpus(count: number, gpu: Omit<GpuInfo, 'index'>): GpuInfo[] {
  return Array.from({ length: count }, (_, index) => ({ index, ...gpu }));
}

/** All that a view adds to the ledger is the veto, and only a view from the node's current connection. */
export function nodeInfoOf(devices: DeviceState, node: Node, view?: NodeView): NodeInfo {
  const running = runningOn(node);
  const info = copyOf({
    name: node.name,
    labels: node.labels,
    free: remainder(node.offer.resources, node.used),
    freeTasks: Math.min(node.offer.maxTasks - running, LIMITS.attemptsPerNode - node.attempts.size),
    gpus: devices.gpusOn(node).map(gpuInfoOf),
    inventory: devices.versionFor(node),
    allDevicesHeld: devices.allDevicesHeld(node),
    empty: running === 0 && node.bundles.size === 0,
    tenants: isExclusive(node) ? roomBeside(node, presentLoad(node)).tenants : undefined,
    images: node.offer.images,
    draining: node.drain !== undefined,
    drainsAtMs: node.maintenance?.atMs,
    quarantined: isClosed(node),
    paused: node.pause !== undefined,
    withheldBytes: node.withheldBytes,
    reportedBytes: view?.connection === node.registration.connection ? view.freeBytes : undefined,
    admitsAny: node.offer.admitsWhenIdle === true && running === 0,
  });
  if (node.kept.size === 0) return info;
  const { free, freeTasks, tenants } = roomBeside(node, peakLoad(node));
  return { ...info, free, freeTasks: Math.min(info.freeTasks, freeTasks), tenants, empty: false };
}

/** What the node could ever hold: with nothing on it, and no drain, pause or report in the way. */
export function emptyNodeInfoOf(unused: DeviceState, node: Node): NodeInfo {
  return copyOf({
    name: node.name,
    labels: node.labels,
    free: node.offer.resources,
    freeTasks: maxTasksOf(node),
    gpus: unused.gpusOn(node).map(gpuInfoOf),
    inventory: unused.versionFor(node),
    tenants: isExclusive(node) ? [] : undefined,
    images: node.offer.images,
  });
}

export function labelsOfType({ labels, name }: NodeType): Labels {
  return { ...labels, [NODE_TYPE_LABEL]: name };
}

/** A node of the type as it declares itself. Whether it reaches any device is left to the search, and its worker is hoped to do all. */
export function nodeInfoOfType(type: NodeType, name: string): NodeInfo {
  const { count = 0, model = '', memoryBytes = 0 } = type.gpus ?? {};
  return {
    name,
    labels: { ...labelsOfType(type), [NODE_NAME_LABEL]: name },
    free: type.resources,
    freeTasks: DEFAULT_MAX_TASKS,
    gpus: equalGpus(count, { model, memoryBytes, freeMillis: WHOLE_GPU_MILLIS }),
    inventory: 1,
    images: ANY_IMAGE,
  };
}

/** What the bundle has left on its node. With `ignoreUse`, as if no task ran in it. */
export function bundleInfoOf(bundle: Bundle, node: NodeInfo, { ignoreUse = false } = {}): BundleInfo {
  const held = bundle.devices ?? [];
  const users = held.length > 0 && !ignoreUse ? [...bundle.attempts] : [];
  const inUse = users.flatMap(({ placed }) => placed.devices ?? []);
  const left = {
    free: ignoreUse ? bundle.demand : remainder(bundle.demand, bundle.used),
    gpus: node.gpus.map((gpu) => ({
      ...gpu,
      freeMillis: gpuMillisIn(held, gpu.index) - gpuMillisIn(inUse, gpu.index),
    })),
    inventory: held.length > 0 ? node.inventory : 0,
    within: { held, inUse },
  };
  return { index: bundle.index, node: node.name, left };
}

/** A bundle that has no node, as a node of its own. Its labels, GPU models and devices are not known yet. */
export function nodeInfoOfReservation(reserved: Demand, name: string): NodeInfo {
  const { count = 0, shareMillis = 0 } = reserved.gpu ?? {};
  const gpus = equalGpus(count, { model: '', memoryBytes: 0, freeMillis: shareMillis });
  return { name, labels: {}, free: resourcesOf(reserved), freeTasks: Infinity, gpus, images: ANY_IMAGE };
}

/** Why the bundle could not hold the task, wherever it is placed. Its claims may bring any GPUs. */
export function refusalInReservation(reserved: Demand, task: Demand): Cause | undefined {
  const gpu =
    task.gpu && !reserved.claims ? { count: task.gpu.count, shareMillis: task.gpu.shareMillis } : undefined;
  return failedFilter(nodeInfoOfReservation(reserved, ''), { ...resourcesOf(task), gpu }, 'task')?.cause;
}
