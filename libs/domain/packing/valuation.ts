import { matchesGpu } from '../devices/index.js';
import { type Ask, condensed } from './asks.js';
import type { GpuKind } from './room.js';
import type { Pool, RoomClass } from './room-classes.js';
import { type Shape, WHOLE_GPU_MILLIS } from './shape.js';

/** A shape that few GPUs can serve weighs more on each of them, which keeps other work off scarce models. */
const SCARCITY_POWER = 0.75;
/** Small shapes weigh more, because only they can use what is left when the cluster is nearly full. */
const SIZE_POWER = 0.5;

/** Says how much of a room's free GPU the tasks to come can be expected to use. */
export class Valuation {
  private readonly asks = new Map<GpuKind, Ask[]>();

  constructor(mix: ReadonlyMap<Shape, number>, supply: ReadonlyMap<GpuKind, number>) {
    const byKind = [...supply].map(([kind, part]) => ({ kind, part, asks: [] as Ask[] }));
    for (const [{ cpuMillis, memoryBytes, gpu }, share] of mix) {
      if (!gpu) continue;
      const { count, shareMillis } = gpu;
      const matching = byKind.filter(({ kind }) => matchesGpu(kind, gpu));
      const reach = matching.reduce((sum, { part }) => sum + part, 0);
      const weight =
        share / reach ** SCARCITY_POWER / ((count * shareMillis) / WHOLE_GPU_MILLIS) ** SIZE_POWER;
      for (const { asks } of matching) asks.push({ count, shareMillis, cpuMillis, memoryBytes, weight });
    }
    for (const { kind, asks } of byKind) this.asks.set(kind, condensed(asks));
  }

  ofClass(roomClass: RoomClass): number {
    if (roomClass.valuedBy !== this) {
      roomClass.worth = this.of(roomClass.pools, roomClass.cpuMillis, roomClass.memoryBytes);
      roomClass.valuedBy = this;
    }
    return roomClass.worth;
  }

  /**
   * For each ask, averages two measures: the GPU that is not in slivers too small for it, and the GPU that
   * as many copies of it as cores, memory and devices allow would take.
   */
  of(pools: readonly Pool[], cpuMillis: number, memoryBytes: number): number {
    let worth = 0;
    for (const { kind, freeMillis } of pools) {
      let shareMillis = 0;
      let reachableMillis = 0;
      let shares = 0;
      for (const ask of this.asks.get(kind) ?? []) {
        if (ask.cpuMillis > cpuMillis || ask.memoryBytes > memoryBytes) continue;
        if (ask.shareMillis !== shareMillis) {
          shareMillis = ask.shareMillis;
          reachableMillis = shares = 0;
          for (const free of freeMillis) {
            if (free < shareMillis) continue;
            reachableMillis += free;
            shares += Math.floor(free / shareMillis);
          }
        }
        if (shares < ask.count) continue;
        let copies = ask.count === 1 ? shares : Math.floor(shares / ask.count);
        if (copies * ask.cpuMillis > cpuMillis) copies = Math.floor(cpuMillis / ask.cpuMillis);
        if (copies * ask.memoryBytes > memoryBytes) copies = Math.floor(memoryBytes / ask.memoryBytes);
        worth += (ask.weight * (reachableMillis + copies * ask.count * shareMillis)) / 2;
      }
    }
    return worth;
  }
}
