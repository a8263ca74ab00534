import type { NodeInfo } from '../../fit/index.js';
import type { Draft, Seats } from './draft.js';
import type { Want } from './wants.js';

/** Seats as many of the want as the room holds. What is left of each node goes to `nodes`. */
export function firstFit(
  { room, fitter }: Draft,
  want: Want,
  nodes: { get(node: string): NodeInfo | undefined; set(vacancy: NodeInfo): void },
  mostPerNode = Infinity,
): { seats: Seats[]; left: number } {
  const seats: Seats[] = [];
  let left = want.count;
  for (const { node } of room.ranked(want.demand)) {
    let [vacancy, count] = [nodes.get(node), 0];
    while (vacancy && count < Math.min(left, mostPerNode)) {
      const after = fitter.seat(vacancy, want);
      if (typeof after === 'string') break;
      vacancy = after;
      count++;
    }
    if (!vacancy || count === 0) continue;
    nodes.set(vacancy);
    seats.push({ nodes: [node], count });
    if ((left -= count) === 0) break;
  }
  return { seats, left };
}
