import type { Demand, DeviceGrant, ImageOffer, Labels, Resources } from '#contracts';
import { remainder, WHOLE_GPU_MILLIS } from './demands.js';
import { type Tenants, withTenant } from './tenants.js';

/** A task runs on its node at once. A bundle only reserves, so the worker's task limit and free memory do not matter to it. */
export type Purpose = 'task' | 'bundle';

export interface GpuInfo {
  readonly index: number;
  readonly model: string;
  readonly memoryBytes: number;
  readonly freeMillis: number;
}

/** All that the filters see of a node, real or imagined. It is never changed, so caches may key on it. */
export interface NodeInfo {
  readonly name: string;
  readonly labels: Readonly<Labels>;
  readonly free: Resources;
  /** How many more tasks the worker takes. */
  readonly freeTasks: number;
  /** Every GPU, the full ones too. */
  readonly gpus: readonly GpuInfo[];
  /** The version of the devices that the node reaches. Absent or 0 when it reaches none. */
  readonly inventory?: number;
  /** No claim can be given a device here, except for admin access. */
  readonly allDevicesHeld?: boolean;
  /** It holds neither a task nor a bundle. */
  readonly empty?: boolean;
  /** Present when the node is seen from inside a bundle: the devices that it holds, and that its tasks use. */
  readonly within?: { readonly held: readonly DeviceGrant[]; readonly inUse: readonly DeviceGrant[] };
  readonly tenants?: Tenants;
  readonly images?: ImageOffer | undefined;
  readonly draining?: boolean;
  /** When a drain for maintenance is to begin. */
  readonly drainsAtMs?: number | undefined;
  /** For everyone. */
  readonly quarantined?: boolean;
  readonly paused?: boolean;
  /** Reservations of this size and larger stay away. */
  readonly withheldBytes?: number | undefined;
  /** The free memory that the worker last reported. */
  readonly reportedBytes?: number | undefined;
  /** The worker has no task and admits any one, whatever it reported. */
  readonly admitsAny?: boolean;
}

/** A node that is yet to be handed out. It has every field, so the compiler asks `copyOf` for a new one. */
export type NodeDraft = { -readonly [Field in keyof NodeInfo & string]: NodeInfo[Field] };

/** Spelled out: a spread costs ten times as much, and gives nodes so many layouts that every filter slows down. */
export function copyOf(node: NodeInfo): NodeDraft {
  return {
    name: node.name,
    labels: node.labels,
    free: node.free,
    freeTasks: node.freeTasks,
    gpus: node.gpus,
    inventory: node.inventory,
    allDevicesHeld: node.allDevicesHeld,
    empty: node.empty,
    within: node.within,
    tenants: node.tenants,
    images: node.images,
    draining: node.draining,
    drainsAtMs: node.drainsAtMs,
    quarantined: node.quarantined,
    paused: node.paused,
    withheldBytes: node.withheldBytes,
    reportedBytes: node.reportedBytes,
    admitsAny: node.admitsAny,
  };
}

/** Where one task or bundle goes. */
export interface Placement {
  readonly node: string;
  /** For a task inside a group, the bundle that it draws on. */
  readonly bundle?: number;
  /** The indexes of the GPUs that serve `demand.gpu`. */
  readonly gpus: readonly number[];
  readonly devices?: DeviceGrant[];
}

/** How much of one GPU the grants take. */
export function gpuMillisIn(grants: readonly DeviceGrant[], index: number): number {
  let millis = 0;
  for (const { gpuIndex, adminAccess, shareMillis = WHOLE_GPU_MILLIS } of grants)
    if (gpuIndex === index && !adminAccess) millis += shareMillis;
  return millis;
}

/** Spelled out, since a spread costs several times as much. */
export function withFreeMillis(gpu: GpuInfo, freeMillis: number): GpuInfo {
  const { index, model, memoryBytes } = gpu;
  return freeMillis === gpu.freeMillis ? gpu : { index, model, memoryBytes, freeMillis };
}

function gpusAfter(gpus: readonly GpuInfo[], demand: Demand, placement: Placement): readonly GpuInfo[] {
  if (!demand.gpu && !demand.claims) return gpus;
  return gpus.map((gpu) => {
    const share = placement.gpus.includes(gpu.index) ? (demand.gpu?.shareMillis ?? 0) : 0;
    const taken = placement.devices ? gpuMillisIn(placement.devices, gpu.index) : share;
    return taken > 0 ? withFreeMillis(gpu, Math.max(0, gpu.freeMillis - taken)) : gpu;
  });
}

export function withTask(node: NodeInfo): NodeInfo {
  return { ...node, freeTasks: node.freeTasks - 1, admitsAny: false };
}

export function nodeAfter(
  node: NodeInfo,
  demand: Demand,
  placement: Placement,
  purpose: Purpose,
  project?: string,
): NodeInfo {
  const after = copyOf(node);
  after.free = remainder(node.free, demand);
  after.gpus = gpusAfter(node.gpus, demand, placement);
  after.tenants = withTenant(node.tenants, project);
  after.empty = false;
  if (purpose === 'bundle') return after;
  after.freeTasks--;
  after.admitsAny = false;
  return after;
}
