import type { Meter } from '../stop.js';
import { type Bidder, type Edge, matching } from './matching.js';
import { append, DEVICES, type Need, type Offer, type State } from './model.js';

const ascending = (a: bigint, b: bigint): number => Number(a > b) - Number(a < b);
export const cheapest = (amounts: bigint[], count: number): bigint[] =>
  amounts.sort(ascending).slice(0, count);
export const total = (amounts: readonly bigint[]): bigint =>
  amounts.reduce((sum, amount) => sum + amount, 0n);

/** For each family, the needs that must draw on it: offers that do not are assumed to be taken first. */
export function biddersByFamily({ needs }: State): Map<number, (Bidder & { need: Need })[]> {
  const families = new Map<number, (Bidder & { need: Need })[]>();
  for (const need of needs) {
    const edgesByFamily = new Map<number, Edge[]>();
    for (const offer of need.offers)
      for (const { family, supply, amount } of offer.draws)
        append(edgesByFamily, family, { offer, supply, amount });
    for (const [family, edges] of edgesByFamily) {
      const count = need.count - (need.offers.length - edges.length);
      if (count > 0) append(families, family, { need, count, edges });
    }
  }
  return families;
}

/** The most offers that each supply could serve, and the most that they could use of all supplies. */
export function roomFor(
  bidders: readonly Bidder[],
  left: State['left'],
): { seats: Map<number, number>; usable: bigint } {
  const amounts = new Map<number, bigint[]>();
  const counted = new Map<number, Edge>();
  for (const { edges } of bidders)
    for (const edge of edges) {
      const twin = edge.offer?.exclusive ? counted.get(edge.offer.device) : undefined;
      if (twin?.supply === edge.supply && twin.amount === edge.amount) continue;
      if (edge.offer?.exclusive) counted.set(edge.offer.device, edge);
      append(amounts, edge.supply, edge.amount);
    }
  const seats = new Map<number, number>();
  let usable = 0n;
  for (const [supply, list] of amounts) {
    const limit = left[supply] ?? 0n;
    let rest = limit;
    const fitting = list.sort(ascending).filter((amount) => (rest -= amount) >= 0n).length;
    const largest = total(list.slice(list.length - fitting));
    seats.set(supply, fitting);
    usable += largest < limit ? largest : limit;
  }
  return { seats, usable };
}

/** A choice of edges that respects one family alone, unless counting or matching shows that there is none. */
export function fitFamily(
  bidders: readonly Bidder[],
  left: State['left'],
  meter: Meter,
): Set<Edge> | undefined {
  const least = bidders.map(({ count, edges }) =>
    cheapest(
      edges.map(({ amount }) => amount),
      count,
    ),
  );
  const sizes = [...new Set(least.map(([first = 0n]) => first))].sort(ascending).reverse();
  let chosen: Set<Edge> | undefined;
  // Small needs would hide that the large ones do not fit, so the large ones are also tried alone.
  for (const size of sizes) {
    const isLarge = (_: unknown, at: number): boolean => (least[at]?.[0] ?? 0n) >= size;
    const large = bidders.filter(isLarge);
    meter.spend(large.reduce((sum, { edges }) => sum + edges.length, 0));
    const { seats, usable } = roomFor(large, left);
    if (total(least.filter(isLarge).flat()) > usable) return undefined;
    chosen = matching(large, seats, meter);
    if (!chosen) return undefined;
  }
  return chosen;
}

/**
 * Nothing when the state provably has no solution. Otherwise a guess: the needs, cut down to offers that
 * use no device twice. Without counters, capacities or constraints, the guess is a solution.
 */
export function guess(state: State, meter: Meter): Need[] | undefined {
  if (state.needs.some(({ count, offers }) => offers.length < count)) return undefined;
  const matched = new Map<Need, Offer[]>();
  for (const [family, bidders] of biddersByFamily(state)) {
    const chosen = fitFamily(bidders, state.left, meter);
    if (!chosen) return undefined;
    if (family !== DEVICES) continue;
    for (const { need, edges } of bidders)
      for (const edge of edges) if (edge.offer && chosen.has(edge)) append(matched, need, edge.offer);
  }
  return state.needs.map((need) => {
    const unlimited = need.offers.filter(({ draws }) => draws.every(({ family }) => family !== DEVICES));
    return { ...need, offers: [...(matched.get(need) ?? []), ...unlimited] };
  });
}
