import { type Demand, type DeviceGrant, own, type Resources } from '#contracts';
import type { RoomGpu } from '../../packing/index.js';

/** A task runs on its node at once. A bundle only reserves, so the worker's task limit and free memory do not matter to it. */
export type Purpose = 'task' | 'bundle';

/** What a node, real or planned, has to offer. It is never changed, so caches may key on it. */
export interface Vacancy {
  readonly node: string;
  readonly labels: Readonly<Record<string, string>>;
  readonly free: Resources;
  /** How many more tasks the worker takes. */
  readonly freeTasks: number;
  readonly gpus: readonly RoomGpu[];
  /** The version of the devices that the node reaches. Absent or 0 when it reaches none. */
  readonly inventory?: number;
  /** No claim can be given a device here, except for admin access. */
  readonly spent?: boolean;
  /** It holds neither a task nor a bundle. */
  readonly empty?: boolean;
  readonly draining?: boolean;
  readonly paused?: boolean;
  /** Reservations of this size and larger stay away. */
  readonly withheldBytes?: number | undefined;
  /** The free memory that the worker last reported. */
  readonly reportedBytes?: number | undefined;
  /** The worker has no task and admits any one, whatever it reported. */
  readonly admitsAny?: boolean;
}

/** Where one task or bundle goes. */
export interface Spot {
  readonly node: string;
  /** For a task inside a group, the bundle that it draws on. */
  readonly bundle?: number;
  /** The indexes of the GPUs that serve `demand.gpu`. */
  readonly gpus: readonly number[];
  readonly devices?: DeviceGrant[];
}

/** `from` less `taken`, and no amount below zero. */
export function remainder(from: Resources, taken: Resources): Resources {
  const cpuMillis = Math.max(0, from.cpuMillis - taken.cpuMillis);
  const memoryBytes = Math.max(0, from.memoryBytes - taken.memoryBytes);
  if (!from.custom || !taken.custom) return { cpuMillis, memoryBytes, custom: from.custom };
  const custom = Object.entries(from.custom).map(([name, amount]) => [
    name,
    Math.max(0, amount - customAmount(taken, name)),
  ]);
  return { cpuMillis, memoryBytes, custom: Object.fromEntries(custom) as Record<string, number> };
}

export function customAmount({ custom }: Resources, name: string): number {
  return own(custom, name) ?? 0;
}

/** How much of one GPU the grants take. */
export function gpuMillisIn(grants: readonly DeviceGrant[], index: number): number {
  return grants.reduce(
    (sum, grant) => sum + (grant.gpuIndex === index && !grant.adminAccess ? (grant.shareMillis ?? 1000) : 0),
    0,
  );
}

function gpuMillisTaken(index: number, demand: Demand, { gpus, devices }: Spot): number {
  if (devices) return gpuMillisIn(devices, index);
  return gpus.includes(index) ? (demand.gpu?.shareMillis ?? 0) : 0;
}

function gpusAfter(gpus: readonly RoomGpu[], demand: Demand, spot: Spot): readonly RoomGpu[] {
  if (!demand.gpu && !demand.claims) return gpus;
  return gpus.map((gpu) => {
    const taken = gpuMillisTaken(gpu.index, demand, spot);
    return taken > 0 ? { ...gpu, freeMillis: Math.max(0, gpu.freeMillis - taken) } : gpu;
  });
}

export function withTask(vacancy: Vacancy): Vacancy {
  return { ...vacancy, freeTasks: vacancy.freeTasks - 1, admitsAny: false };
}

export function vacancyAfter(vacancy: Vacancy, demand: Demand, spot: Spot, purpose: Purpose): Vacancy {
  return {
    ...(purpose === 'task' ? withTask(vacancy) : vacancy),
    free: remainder(vacancy.free, demand),
    gpus: gpusAfter(vacancy.gpus, demand, spot),
    empty: false,
  };
}

/** Whether anything might fit now that did not before. */
export function hasGrown(before: Vacancy, now: Vacancy): boolean {
  return (
    now.free.cpuMillis > before.free.cpuMillis ||
    now.free.memoryBytes > before.free.memoryBytes ||
    now.freeTasks > before.freeTasks ||
    now.labels !== before.labels ||
    now.inventory !== before.inventory ||
    (!now.draining && !!before.draining) ||
    (!now.paused && !!before.paused) ||
    (!!now.admitsAny && !before.admitsAny) ||
    (now.withheldBytes ?? Infinity) > (before.withheldBytes ?? Infinity) ||
    (now.reportedBytes ?? Infinity) > (before.reportedBytes ?? Infinity) ||
    now.gpus.some((gpu, at) => gpu.freeMillis > (before.gpus[at]?.freeMillis ?? 0)) ||
    Object.entries(now.free.custom ?? {}).some(([name, amount]) => amount > customAmount(before.free, name))
  );
}
