import { fill, type Filling, type FillRules, type Item } from './fill.js';
import type { Fitter } from './fitter.js';
import type { Mould } from './moulds.js';
import { mayHold } from './room.js';
import type { Portion } from './wants.js';
import { seatCost } from './worth.js';

export interface Packing {
  readonly batches: (Filling & { readonly nodes: number })[];
  readonly unserved: Portion[];
  readonly cost: number;
}

/** `fillers` go into the room that `items` leave, and get nodes of their own afterwards. */
export interface Order {
  readonly items: readonly Item[];
  readonly fillers: readonly Item[];
}

export interface RoundRules extends FillRules {
  readonly moulds: readonly Mould[];
  /** How many more nodes each may have. */
  readonly spare: ReadonlyMap<Mould, number>;
  /** How many types are filled on trial for each node: those that suit its first item best. */
  readonly tries: number;
  /** The cost that a type is chosen by. */
  costOf(mould: Mould): number;
}

function fillings(
  fitter: Fitter,
  head: Item,
  filler: Item | undefined,
  open: readonly Mould[],
  rules: RoundRules,
): Filling[] {
  const { tries, mostPerNode } = rules;
  const { demand } = head.want;
  const ranked = open
    .filter(({ vacancy }) => mayHold(vacancy.free, demand))
    .map((mould) => ({ mould, cost: seatCost(demand, mould, mostPerNode) }))
    .sort((a, b) => a.cost - b.cost);
  const found: Filling[] = [];
  for (const { mould } of ranked) {
    const filling = fill(fitter, mould, head, filler, rules);
    if (filling.seated.length > 0 && found.push(filling) >= tries) break;
  }
  return found;
}

const seatsOf = ({ seated }: Filling): number => seated.reduce((sum, { count }) => sum + count, 0);

function repeatsOf({ seated, shared }: Filling, spare: number): number {
  if (shared.length > 0) return 1;
  const whole = Math.min(...seated.map(({ item, count }) => Math.floor(item.left / count)));
  // The last of a run is chosen anew, since one larger node may take it with the remainder.
  return Math.min(spare, Math.max(1, whole - 1));
}

/** Opens, for the first item that is left, the node that serves the most worth for its cost; and again. */
export function packOnce(fitter: Fitter, { items, fillers }: Order, rules: RoundRules): Packing {
  const spare = new Map(rules.spare);
  const batches: Packing['batches'] = [];
  const unserved: Portion[] = [];
  let open = rules.moulds.filter((mould) => spare.get(mould));
  let [cost, left] = [0, 0];
  /** The cheapest way seen to end with one node that seats all that is left. */
  let shortcut: { after: number; last: Filling; cost: number } | undefined;
  for (const list of [items, fillers]) {
    for (const [at, item] of list.entries()) {
      item.next = list[at + 1];
      left += item.left = item.count;
    }
  }
  let nextFiller = 0;
  for (const [at, head] of items.concat(fillers).entries()) {
    while (head.left > 0) {
      while (fillers[nextFiller]?.left === 0) nextFiller++;
      const filler = at < items.length ? fillers[nextFiller] : undefined;
      let best: Filling | undefined;
      for (const filling of fillings(fitter, head, filler, open, rules)) {
        const { mould, worth } = filling;
        if (!best || worth * rules.costOf(best.mould) > best.worth * rules.costOf(mould)) best = filling;
        if (seatsOf(filling) === left && cost + mould.cost < (shortcut?.cost ?? Infinity))
          shortcut = { after: batches.length, last: filling, cost: cost + mould.cost };
      }
      if (!best) {
        unserved.push({ want: head.want, count: head.left });
        head.left = 0;
        break;
      }
      const { mould, seated, shared } = best;
      const nodes = repeatsOf(best, spare.get(mould) ?? 0);
      for (const { item, count } of seated) item.left -= nodes * count;
      if (shared.length > 0) fitter.take(shared);
      batches.push(Object.assign(best, { nodes }));
      left -= nodes * seatsOf(best);
      cost += nodes * mould.cost;
      spare.set(mould, (spare.get(mould) ?? 0) - nodes);
      if (!spare.get(mould)) open = open.filter((other) => other !== mould);
    }
  }
  if (!shortcut || (unserved.length === 0 && cost <= shortcut.cost)) return { batches, unserved, cost };
  const { after, last } = shortcut;
  return { batches: [...batches.slice(0, after), { ...last, nodes: 1 }], unserved: [], cost: shortcut.cost };
}
