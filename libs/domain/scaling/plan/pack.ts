import { own, type Demand } from '#contracts';
import { fill, LOOKAHEAD, type Filling, type Item } from './fill.js';
import type { Fitter } from './fitter.js';
import type { Mould } from './moulds.js';
import { mayHold } from './room.js';
import { gpuMillisOf, type Portion, type Want } from './wants.js';

const MOST_ROUNDS = 60;
/** Past this many wants, a node is chosen from the types that suit its first one best, and not from all. */
const MANY_WANTS = 500;
const SHORTLIST = 3;

export interface PackingRules {
  readonly moulds: readonly Mould[];
  /** How many more nodes each may have. */
  readonly spare: ReadonlyMap<Mould, number>;
  readonly mostPerNode: number;
  /** No further round starts after this many steps of the fitter. */
  readonly steps: number;
}

export interface Packing {
  readonly batches: (Filling & { readonly nodes: number })[];
  readonly unserved: Portion[];
  readonly cost: number;
}

/** The part of a node that the demand takes, by the resource of which it takes most. */
function shareOf(demand: Demand, { vacancy: { free, freeTasks, gpus } }: Mould): number {
  let share = Math.max(
    1 / freeTasks,
    demand.cpuMillis / (free.cpuMillis || 1),
    demand.memoryBytes / (free.memoryBytes || 1),
  );
  if (demand.gpu) share = Math.max(share, gpuMillisOf(demand) / (gpus.length * 1000 || 1));
  for (const name in demand.custom)
    share = Math.max(share, (demand.custom[name] ?? 0) / (own(free.custom, name) || 1));
  return share;
}

/** What one of the want costs on the type that suits it best, were that node full. Infinite if none holds it. */
function worthOf(fitter: Fitter, want: Want, { moulds, mostPerNode }: PackingRules): number {
  const costs = moulds.map((mould) =>
    mayHold(mould.vacancy.free, want.demand)
      ? mould.cost * Math.max(shareOf(want.demand, mould), 1 / mostPerNode)
      : Infinity,
  );
  for (;;) {
    let best = 0;
    for (let at = 1; at < costs.length; at++) if ((costs[at] ?? 0) < (costs[best] ?? 0)) best = at;
    const [mould, cost = Infinity] = [moulds[best], costs[best]];
    if (!mould || cost === Infinity || !fitter.refusal(mould.vacancy, want)) return cost;
    costs[best] = Infinity;
  }
}

/** The best filling, and the cheapest one that seats all that is `left`. */
function choose(
  fitter: Fitter,
  head: Item,
  moulds: Mould[],
  most: number,
  tries: number,
  left: number,
): { best?: Filling; last?: Filling } {
  let best: Filling | undefined;
  let last: Filling | undefined;
  for (const mould of moulds) {
    if (tries === 0) break;
    const filling = fill(fitter, mould, head, most);
    if (filling.seated[0]?.item !== head) continue;
    tries--;
    if (!best || filling.worth * best.mould.cost > best.worth * mould.cost) best = filling;
    const seats = filling.seated.reduce((sum, { count }) => sum + count, 0);
    if (seats === left && mould.cost < (last?.mould.cost ?? Infinity)) last = filling;
  }
  return { best, last };
}

/** Opens, for the first item that is left, the node that serves the most worth for its cost; and again. */
function packOnce(fitter: Fitter, items: Item[], rules: PackingRules): Packing {
  const spare = new Map(rules.spare);
  const batches: Packing['batches'] = [];
  const unserved: Portion[] = [];
  const many = items.length > MANY_WANTS;
  let open = rules.moulds.filter((mould) => spare.get(mould));
  let [cost, left] = [0, items.reduce((sum, item) => sum + item.left, 0)];
  let shortcut: { after: number; last: Filling; cost: number } | undefined;
  for (const [at, item] of items.entries()) item.next = items[at + 1];
  for (const head of items) {
    while (head.left > 0) {
      const { demand } = head.want;
      const moulds = open.filter(({ vacancy }) => mayHold(vacancy.free, demand));
      if (many) moulds.sort((a, b) => a.cost * shareOf(demand, a) - b.cost * shareOf(demand, b));
      const { best, last } = choose(
        fitter,
        head,
        moulds,
        rules.mostPerNode,
        many ? SHORTLIST : Infinity,
        left,
      );
      if (last && cost + last.mould.cost < (shortcut?.cost ?? Infinity))
        shortcut = { after: batches.length, last, cost: cost + last.mould.cost };
      if (!best) {
        unserved.push({ want: head.want, count: head.left });
        head.left = 0;
        break;
      }
      const { mould, seated, shared } = best;
      let nodes = shared.length > 0 ? 1 : (spare.get(mould) ?? 0);
      for (const { item, count } of seated) nodes = Math.min(nodes, Math.floor(item.left / count));
      // The last of a run is chosen anew, since one larger node may take it with the remainder.
      if (nodes > 1) nodes--;
      for (const { item, count } of seated) {
        item.left -= nodes * count;
        left -= nodes * count;
      }
      if (shared.length > 0) fitter.take(shared);
      batches.push({ ...best, nodes });
      cost += nodes * mould.cost;
      spare.set(mould, (spare.get(mould) ?? 0) - nodes);
      if (!spare.get(mould)) open = open.filter((other) => other !== mould);
    }
  }
  if (!shortcut || (unserved.length === 0 && cost <= shortcut.cost)) return { batches, unserved, cost };
  return {
    batches: [...batches.slice(0, shortcut.after), { ...shortcut.last, nodes: 1 }],
    unserved: [],
    cost: shortcut.cost,
  };
}

/** Moves each item's worth towards what it turned out to cost, so that the next round seats the awkward ones first. */
function revalue(items: readonly Item[], { batches, unserved }: Packing): void {
  const paid = new Map<Item, { cost: number; count: number }>();
  for (const { mould, seated, worth, nodes } of batches) {
    for (const { item, count } of seated) {
      const sum = paid.get(item) ?? { cost: 0, count: 0 };
      const cost = sum.cost + (nodes * count * item.worth * mould.cost) / worth;
      paid.set(item, { cost, count: sum.count + nodes * count });
    }
  }
  for (const [item, { cost, count }] of paid) item.worth = (item.worth + cost / count) / 2;
  const missed = new Set(unserved.map(({ want }) => want));
  for (const item of items) if (missed.has(item.want)) item.worth *= 2;
}

const missing = ({ unserved }: Packing): number => unserved.reduce((sum, { count }) => sum + count, 0);

/** Spreads evenly over 0 to 1, so that rounds differ without a random source. */
const scatter = (step: number): number => (step * step * 0.618_033_988_75) % 1;

/**
 * A cheap set of new nodes for the portions. One greedy pass leaves the awkward items for last, each on
 * a node of its own; so passes are repeated with corrected worths for as long as the steps last.
 */
export function pack(fitter: Fitter, portions: readonly Portion[], rules: PackingRules): Packing {
  const [untilStep, from] = [fitter.steps + rules.steps, fitter.taken.length];
  const valued = portions.map(({ want, count }) => ({
    want,
    count,
    left: count,
    worth: worthOf(fitter, want, rules),
  }));
  const items = valued.filter(({ worth }) => worth < Infinity);
  let best: Packing | undefined;
  for (
    let round = 0;
    !best || (round < MOST_ROUNDS && fitter.steps < untilStep && items.length > 1);
    round++
  ) {
    const jitter = round % 2 === 0 ? 0 : 1;
    const weighed = items.map((item, at) => ({
      item,
      weight: item.worth * (1 + 3 * jitter * scatter(round * 31 + at)),
    }));
    // Sorted, a long list would show each node only items of one size.
    if (items.length <= LOOKAHEAD) weighed.sort((a, b) => b.weight - a.weight);
    for (const item of items) item.left = item.count;
    const packing = packOnce(
      fitter,
      weighed.map(({ item }) => item),
      rules,
    );
    fitter.releaseFrom(from);
    if (!best || (missing(packing) - missing(best) || packing.cost - best.cost) < 0) best = packing;
    if (fitter.steps < untilStep) revalue(items, packing);
  }
  for (const { shared } of best.batches) if (shared.length > 0) fitter.take(shared);
  return { ...best, unserved: [...best.unserved, ...valued.filter(({ worth }) => worth === Infinity)] };
}
