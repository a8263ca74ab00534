import type { GpuRequest } from '#contracts';
import type { Pool, RoomClass } from './room-classes.js';
import { type Shape, WHOLE_GPU_MILLIS } from './shape.js';
import { serves } from './supply.js';
import { compareRooms } from './tightest.js';
import type { Valuation } from './valuation.js';

/** Losses are rounded to this, so that floating-point noise does not decide between equals. */
const LOSS_STEP_MILLIS = 2 ** -10;

/** The best way to put one shape into one class of room. */
export interface Fit {
  readonly roomClass: RoomClass;
  /** The GPUs to take, as positions in the class's pools laid end to end. */
  readonly slots: readonly number[];
  /** How much the room's worth falls. */
  readonly loss: number;
}

/** The default placement order: negative when `a` is better. No two classes tie. */
export function compareFits(a: Fit, b: Fit): number {
  return a.loss - b.loss || compareRooms(a.roomClass, b.roomClass);
}

/** True of every class that the shape fits, and of few others. Fast, since a full cluster is mostly misfits. */
export function mayFit(roomClass: RoomClass, { cpuMillis, memoryBytes, gpu }: Shape): boolean {
  if (roomClass.cpuMillis < cpuMillis || roomClass.memoryBytes < memoryBytes) return false;
  if (!gpu) return true;
  if (roomClass.largestFreeMillis < gpu.shareMillis) return false;
  if (gpu.shareMillis === WHOLE_GPU_MILLIS && roomClass.wholeGpus < gpu.count) return false;
  for (const { kind } of roomClass.pools) if (serves(kind, gpu)) return true;
  return false;
}

export function bestFit(roomClass: RoomClass, shape: Shape, valuation: Valuation): Fit | undefined {
  if (!mayFit(roomClass, shape)) return undefined;
  const cpuMillis = roomClass.cpuMillis - shape.cpuMillis;
  const memoryBytes = roomClass.memoryBytes - shape.memoryBytes;
  let best: Fit | undefined;
  for (const slots of shape.gpu ? choices(roomClass.pools, shape.gpu) : [[]]) {
    const pools = shape.gpu ? poolsAfter(roomClass.pools, slots, shape.gpu.shareMillis) : roomClass.pools;
    const fall = valuation.ofClass(roomClass) - valuation.of(pools, cpuMillis, memoryBytes);
    const loss = Math.round(fall / LOSS_STEP_MILLIS);
    if (!best || loss < best.loss) best = { roomClass, slots, loss };
  }
  return best;
}

/** Runs of `count` GPUs that can serve the request: one from each GPU that differs from the one before. */
function choices(pools: readonly Pool[], request: GpuRequest): number[][] {
  const usable: number[] = [];
  const starts: number[] = [];
  let slot = 0;
  for (const { kind, freeMillis } of pools) {
    const matches = serves(kind, request);
    let previous = -1;
    for (const free of freeMillis) {
      if (matches && free >= request.shareMillis) {
        if (free !== previous) starts.push(usable.length);
        usable.push(slot);
        previous = free;
      }
      slot += 1;
    }
  }
  const lastStart = usable.length - request.count;
  if (lastStart < 0) return [];
  return starts.map((start) => usable.slice(Math.min(start, lastStart), start + request.count));
}

function poolsAfter(pools: readonly Pool[], slots: readonly number[], shareMillis: number): Pool[] {
  let slot = 0;
  return pools.map(({ kind, freeMillis }) => ({
    kind,
    freeMillis: freeMillis.map((free) => (slots.includes(slot++) ? free - shareMillis : free)),
  }));
}
