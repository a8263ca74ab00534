// What a reservation keeps of one node, and what that leaves for other work.
import { holdsRoom, type Node } from '../../cluster/index.js';
import {
  addTo,
  covers,
  type Load,
  type NodeInfo,
  noLoad,
  raisePeak,
  remainder,
  type Tenants,
  withFreeMillis,
  withTenants,
} from '../../fit/index.js';
import type { Departures } from './departures.js';

/** For the reservation and those before it together. */
export interface ReservedRoom extends Readonly<Load> {
  /** By GPU index. */
  readonly gpuMillis: ReadonlyMap<number, number>;
  /** Claims are served only when the work is placed, so until then they keep every device of the node. */
  readonly devices: boolean;
  /** An exclusive node is kept whole from all other projects, or it would never empty. */
  readonly keptFor: Tenants;
  /** What running tasks are sure to give back by the start. Only the rest must be kept free. */
  returning: Load;
}

export function returningOn(node: Node | undefined, departures: Departures, byMs: number): Load {
  const load = noLoad();
  for (const attempt of node?.attempts ?? []) {
    if (!holdsRoom(attempt) || departures.knownOf(attempt) > byMs) continue;
    load.tasks++;
    if (!attempt.bundle) addTo(load.resources, attempt.placed.resources);
  }
  return load;
}

/** The earlier room, and what `before` had and `after` no longer has. */
export function roomBetween(
  before: NodeInfo,
  after: NodeInfo,
  devices: boolean,
  earlier: ReservedRoom | undefined,
): ReservedRoom {
  const gpuMillis = new Map(earlier?.gpuMillis);
  for (const [at, { index, freeMillis }] of before.gpus.entries()) {
    const taken = freeMillis - (after.gpus[at]?.freeMillis ?? 0);
    if (taken > 0) gpuMillis.set(index, (gpuMillis.get(index) ?? 0) + taken);
  }
  const resources = remainder(before.free, after.free);
  if (earlier) addTo(resources, earlier.resources);
  const tasks = before.freeTasks - after.freeTasks + (earlier?.tasks ?? 0);
  return {
    resources,
    tasks,
    gpuMillis,
    devices: devices || !!earlier?.devices,
    keptFor: after.tenants,
    returning: noLoad(),
  };
}

function without(
  node: NodeInfo,
  { gpuMillis, devices, keptFor }: ReservedRoom,
  { resources, tasks }: Load,
): NodeInfo {
  return {
    ...node,
    free: remainder(node.free, resources),
    freeTasks: node.freeTasks - tasks,
    tenants: withTenants(node.tenants, keptFor),
    // A search for claims cannot be told to avoid the reserved GPUs.
    inventory: devices || gpuMillis.size > 0 ? 0 : node.inventory,
    gpus: node.gpus.map((gpu) =>
      withFreeMillis(gpu, devices ? 0 : Math.max(0, gpu.freeMillis - (gpuMillis.get(gpu.index) ?? 0))),
    ),
  };
}

/** Of a node as it will be at some start. */
export function withoutRoom(node: NodeInfo, room: ReservedRoom | undefined): NodeInfo {
  return room ? without(node, room, room) : node;
}

/** What must be kept free of a room, since no running task will give it back in time. */
const lackOf = ({ resources, tasks, returning }: ReservedRoom): Load => ({
  resources: remainder(resources, returning.resources),
  tasks: tasks - returning.tasks,
});

/** Of a node as it is now, for work that outlasts the starts. Each room includes those before it, so the most that any lacks is kept. */
export function leftNow(node: NodeInfo, rooms: readonly (ReservedRoom | undefined)[]): NodeInfo {
  const kept = noLoad();
  let last: ReservedRoom | undefined;
  for (const room of rooms) {
    if (!room) continue;
    last = room;
    raisePeak(kept, lackOf(room));
  }
  return last ? without(node, last, kept) : node;
}

/** Whether `now` keeps at least as much from other work as `before` did. */
export function keepsAsMuch(now: ReservedRoom | undefined, before: ReservedRoom): boolean {
  if (!now || (before.devices && !now.devices)) return false;
  const [lack, earlierLack] = [lackOf(now), lackOf(before)];
  return (
    covers(lack.resources, earlierLack.resources) &&
    lack.tasks >= earlierLack.tasks &&
    (before.keptFor ?? []).every((project) => now.keptFor?.includes(project)) &&
    [...before.gpuMillis].every(([index, millis]) => (now.gpuMillis.get(index) ?? 0) >= millis)
  );
}
