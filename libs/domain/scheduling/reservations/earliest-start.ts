// The first time by which enough running tasks will have gone, found in one pass over the nodes.
import type { Demand } from '#contracts';
import { type Attempt, type Cluster, holdsRoom, type Node, type Pending } from '../../cluster/index.js';
import {
  addTo,
  claimsDevices,
  classify,
  copyOf,
  covers,
  fitOn,
  type FitOptions,
  gpuMillisIn,
  type NodeDraft,
  type NodeInfo,
  withFreeMillis,
} from '../../fit/index.js';
import { cleared, type Staying } from '../nodes/cleared.js';
import type { Departures } from './departures.js';
import { type ReservedRoom, withoutRoom } from './room.js';

export interface Timeline {
  readonly cluster: Cluster;
  readonly present: ReadonlyMap<string, NodeInfo>;
  readonly departures: Departures;
  /** What is reserved on a node for work that goes first. */
  readonly earlierOn: (node: string) => ReservedRoom | undefined;
}

const ALL_STAY: Staying = { bundle: () => true, attempt: () => true, kept: true };
const ATTEMPTS_LEAVE: Staying = { ...ALL_STAY, attempt: () => false };

/** A node as time passes. Its amounts may be below zero, while more is reserved than has come free. */
class Forecast {
  private readonly info: NodeDraft;

  constructor(start: NodeInfo, reserved: ReservedRoom | undefined) {
    const gpus = start.gpus.map((gpu) =>
      withFreeMillis(
        gpu,
        reserved?.devices ? -Infinity : gpu.freeMillis - (reserved?.gpuMillis.get(gpu.index) ?? 0),
      ),
    );
    this.info = Object.assign(copyOf(withoutRoom(start, reserved)), { free: { ...start.free }, gpus });
    if (reserved) addTo(this.info.free, reserved.resources, -1);
  }

  leave({ bundle, placed: { resources, devices } }: Attempt): void {
    this.info.freeTasks++;
    if (bundle) return;
    addTo(this.info.free, resources);
    if (devices) this.addToGpus((index) => gpuMillisIn(devices, index));
  }

  /** Gives whether it fits. */
  take(demand: Demand, options: FitOptions): boolean {
    const { info } = this;
    const placement = covers(info.free, demand) && fitOn(info, demand, options);
    if (typeof placement !== 'object') return false;
    info.freeTasks--;
    addTo(info.free, demand, -1);
    const { gpu } = demand;
    if (gpu) this.addToGpus((index) => (placement.gpus.includes(index) ? -gpu.shareMillis : 0));
    return true;
  }

  private addToGpus(millisOf: (index: number) => number): void {
    this.info.gpus = this.info.gpus.map((gpu) => withFreeMillis(gpu, gpu.freeMillis + millisOf(gpu.index)));
  }
}

/** When the node has room for a first, a second, and up to `most` of the demand, before a time. Claims wait for all its devices, and on an exclusive node all work waits for the last task of another project. */
function slotsOn(
  timeline: Timeline,
  node: Node,
  start: NodeInfo,
  demand: Demand,
  most: number,
  beforeMs: number,
  { request, runMs, owner: { project } }: Pending,
): number[] {
  const { departures } = timeline;
  const { purpose } = request;
  const forecast = new Forecast(start, timeline.earlierOn(node.name));
  const leaving = [...node.attempts]
    .filter(holdsRoom)
    .map((attempt) => ({ attempt, atMs: departures.expectedOf(attempt) }))
    .sort((a, b) => (a.atMs < b.atMs ? 1 : -1));
  const devicesAtMs = claimsDevices(demand)
    ? (leaving.find(({ attempt }) => attempt.placed.devices)?.atMs ?? 0)
    : 0;
  const aloneAtMs = start.tenants
    ? (leaving.find(({ attempt }) => attempt.job.project !== project)?.atMs ?? 0)
    : 0;
  const slots: number[] = [];
  for (let atMs = departures.nowMs; slots.length < most && atMs < beforeMs;) {
    const isOpen = atMs >= devicesAtMs && atMs >= aloneAtMs;
    if (isOpen && forecast.take(demand, { purpose, project, endsAtMs: atMs + runMs })) slots.push(atMs);
    else {
      const next = leaving.pop();
      if (next) forecast.leave(next.attempt);
      atMs = next?.atMs ?? Infinity;
    }
  }
  return slots;
}

/** For bundles that differ, and for claims, the work may fit only later. Infinity if too much is expected to stay. */
export function earliestStart(timeline: Timeline, work: Pending): number {
  const { cluster, present } = timeline;
  const { strategy, demands, survivors } = work.request;
  const unused = cluster.devices.unused();
  const classes = classify(demands).map(({ demand, members }) => ({
    demand,
    size: members.length,
    slots: [] as number[],
  }));
  const barred = new Set(strategy === 'STRICT_SPREAD' ? survivors : []);
  for (const now of present.values()) {
    const node = cluster.nodes.get(now.name);
    if (!node || barred.has(node.name)) continue;
    const asItIs = cleared(unused, node, now, ALL_STAY);
    const start = now.tenants
      ? { ...asItIs, tenants: cleared(unused, node, now, ATTEMPTS_LEAVE).tenants }
      : asItIs;
    for (const { demand, size, slots } of classes) {
      // Where one node must do, only one that is sooner than the last that was found matters.
      const beforeMs = (size === 1 || strategy === 'STRICT_PACK' ? slots.at(-1) : undefined) ?? Infinity;
      const most = strategy === 'STRICT_SPREAD' ? 1 : size;
      const own = slotsOn(timeline, node, start, demand, most, beforeMs, work);
      slots.push(...(strategy === 'STRICT_PACK' ? own.slice(size - 1) : own));
    }
  }
  return Math.max(
    ...classes.map(
      ({ size, slots }) =>
        Float64Array.from(slots).sort()[strategy === 'STRICT_PACK' ? 0 : size - 1] ?? Infinity,
    ),
  );
}
