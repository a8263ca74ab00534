import { own, type Demand } from '#contracts';
import type { Filling, Item } from './fill.js';
import type { Fitter } from './fitter.js';
import type { Mould } from './moulds.js';
import { mayHold } from './room.js';
import { gpuMillisOf, type Portion } from './wants.js';

/** What one seat for the demand costs on a node that is full of its like. Half a seat is left over, on average. */
export function seatCost(
  demand: Demand,
  { cost, vacancy: { free, freeTasks, gpus } }: Mould,
  mostPerNode: number,
): number {
  let seats = Math.min(
    free.cpuMillis / (demand.cpuMillis || 1e-9),
    free.memoryBytes / (demand.memoryBytes || 1e-9),
  );
  if (demand.gpu) seats = Math.min(seats, (gpus.length * 1000) / gpuMillisOf(demand));
  if (demand.custom) {
    for (const [name, millis] of Object.entries(demand.custom))
      seats = Math.min(seats, (own(free.custom, name) ?? 0) / millis);
  }
  return cost / Math.max(1, Math.min(seats - 0.5, freeTasks, mostPerNode));
}

/** Valued on the type that suits it best. Nothing if no type holds it. */
export function itemOf(
  fitter: Fitter,
  { want, count }: Portion,
  moulds: readonly Mould[],
  mostPerNode: number,
): Item | undefined {
  const { demand } = want;
  const refusing: Mould[] = [];
  for (;;) {
    let best: Mould | undefined;
    let worth = Infinity;
    for (const mould of moulds) {
      if (!mayHold(mould.vacancy.free, demand) || (demand.gpu && mould.vacancy.gpus.length === 0)) continue;
      const cost = seatCost(demand, mould, mostPerNode);
      if (cost >= worth || refusing.includes(mould)) continue;
      best = mould;
      worth = cost;
    }
    if (!best) return undefined;
    if (!fitter.refusal(best.vacancy, want)) return { want, count, left: count, worth, next: undefined };
    refusing.push(best);
  }
}

/** Moves each item's worth towards what it turned out to cost, so that the next round seats the awkward ones first. */
export function revalue(items: readonly Item[], batches: readonly (Filling & { nodes: number })[]): void {
  const paid = new Map<Item, { cost: number; count: number }>();
  for (const { mould, seated, worth, nodes } of batches) {
    for (const { item, count } of seated) {
      const sum = paid.get(item) ?? { cost: 0, count: 0 };
      const cost = sum.cost + (nodes * count * item.worth * mould.cost) / worth;
      paid.set(item, { cost, count: sum.count + nodes * count });
    }
  }
  for (const item of items) {
    const { cost = 0, count = 0 } = paid.get(item) ?? {};
    item.worth = count < item.count ? item.worth * 2 : (item.worth + cost / count) / 2;
  }
}
