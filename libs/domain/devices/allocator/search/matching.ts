import type { Meter } from '../stop.js';
import type { Offer } from './model.js';

/** A draw on one supply, and the offer that makes it. */
export interface Edge {
  readonly offer?: Offer;
  readonly supply: number;
  readonly amount: bigint;
}

export interface Bidder {
  readonly count: number;
  readonly edges: readonly Edge[];
}

/**
 * Bipartite matching by augmenting paths: gives each bidder `count` of its edges, and no supply more edges
 * than it has `seats`. Without such a choice there is no allocation.
 */
export function matching(
  bidders: readonly Bidder[],
  seats: ReadonlyMap<number, number>,
  meter: Meter,
): Set<Edge> | undefined {
  const chosen = new Set<Edge>();
  const seated = new Map([...seats.keys()].map((supply) => [supply, new Map<Edge, Bidder>()]));
  const seat = (edge: Edge, bidder: Bidder): true => {
    chosen.add(edge);
    seated.get(edge.supply)?.set(edge, bidder);
    return true;
  };
  const augment = (bidder: Bidder, visited: Set<Bidder | number>): boolean => {
    visited.add(bidder);
    meter.spend(1 + (bidder.edges.length >> 3));
    const free = bidder.edges.find(
      (edge) => !chosen.has(edge) && (seated.get(edge.supply)?.size ?? 0) < (seats.get(edge.supply) ?? 0),
    );
    if (free) return seat(free, bidder);
    for (const edge of bidder.edges) {
      if (chosen.has(edge) || visited.has(edge.supply)) continue;
      visited.add(edge.supply);
      for (const [held, holder] of seated.get(edge.supply) ?? []) {
        if (visited.has(holder) || !augment(holder, visited)) continue;
        chosen.delete(held);
        seated.get(edge.supply)?.delete(held);
        return seat(edge, bidder);
      }
    }
    return false;
  };
  for (const bidder of bidders)
    for (let given = 0; given < bidder.count; given++) if (!augment(bidder, new Set())) return undefined;
  return chosen;
}
