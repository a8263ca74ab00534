import { matchesGpu } from './gpu-request.js';
import type { GpuKind } from './room.js';
import type { Pool, RoomClass } from './room-classes.js';
import type { Shape } from './shape.js';

interface Ask {
  readonly cpuMillis: number;
  readonly memoryBytes: number;
  weight: number;
}

/** The shapes that want the same of one kind of GPU, and differ in what they want of the host. */
interface Demand {
  readonly count: number;
  readonly shareMillis: number;
  readonly asks: Map<string, Ask>;
}

/** Says how much of a room's free GPU the tasks to come can be expected to use. */
export class Valuation {
  private readonly demands = new Map<GpuKind, { count: number; shareMillis: number; asks: Ask[] }[]>();

  constructor(mix: ReadonlyMap<Shape, number>, supply: ReadonlyMap<GpuKind, number>) {
    const byKind = new Map([...supply.keys()].map((kind) => [kind, new Map<string, Demand>()]));
    for (const [{ cpuMillis, memoryBytes, gpu }, share] of mix) {
      if (!gpu) continue;
      const matching = [...byKind].filter(([kind]) => matchesGpu(kind, gpu));
      const reach = matching.reduce((sum, [kind]) => sum + (supply.get(kind) ?? 0), 0);
      for (const [, demands] of matching) {
        const { count, shareMillis } = gpu;
        const demand = demands.get(`${count} ${shareMillis}`) ?? {
          count,
          shareMillis,
          asks: new Map<string, Ask>(),
        };
        demands.set(`${count} ${shareMillis}`, demand);
        const ask = demand.asks.get(`${cpuMillis} ${memoryBytes}`) ?? { cpuMillis, memoryBytes, weight: 0 };
        demand.asks.set(`${cpuMillis} ${memoryBytes}`, ask);
        ask.weight += share / reach;
      }
    }
    for (const [kind, demands] of byKind) {
      this.demands.set(
        kind,
        [...demands.values()].map((d) => ({ ...d, asks: [...d.asks.values()] })),
      );
    }
  }

  ofClass(roomClass: RoomClass): number {
    if (roomClass.valuedBy !== this) {
      roomClass.worth = this.of(roomClass.pools, roomClass.cpuMillis, roomClass.memoryBytes);
      roomClass.valuedBy = this;
    }
    return roomClass.worth;
  }

  of(pools: readonly Pool[], cpuMillis: number, memoryBytes: number): number {
    let worth = 0;
    for (const { kind, freeMillis } of pools) {
      for (const { count, shareMillis, asks } of this.demands.get(kind) ?? []) {
        let reachableMillis = 0;
        let shares = 0;
        for (const free of freeMillis) {
          if (free < shareMillis) continue;
          reachableMillis += free;
          shares += Math.floor(free / shareMillis);
        }
        const slots = Math.floor(shares / count);
        if (slots === 0) continue;
        for (const ask of asks) {
          if (ask.cpuMillis > cpuMillis || ask.memoryBytes > memoryBytes) continue;
          let copies = slots;
          if (copies * ask.cpuMillis > cpuMillis) copies = Math.floor(cpuMillis / ask.cpuMillis);
          if (copies * ask.memoryBytes > memoryBytes) copies = Math.floor(memoryBytes / ask.memoryBytes);
          worth += (ask.weight * (reachableMillis + copies * count * shareMillis)) / 2;
        }
      }
    }
    return worth;
  }
}
