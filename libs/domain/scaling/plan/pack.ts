import type { Item } from './fill.js';
import type { Fitter } from './fitter.js';
import type { Mould } from './moulds.js';
import { packOnce, type Order, type Packing, type RoundRules } from './round.js';
import { isPicky, type Portion } from './wants.js';
import { itemOf, revalue } from './worth.js';

const MOST_ROUNDS = 60;
/** Up to this many wants, each node is offered all of them. Of more, it sees the next few in the queue. */
const FEW_WANTS = 300;
const LOOKAHEAD = 48;
/** The more wants there are, the fewer types are tried for each node. */
const TRIES_TIMES_WANTS = 8000;

export interface PackingRules extends Pick<RoundRules, 'moulds' | 'spare' | 'mostPerNode'> {
  /** No further round starts after this many steps of the fitter. */
  readonly steps: number;
}

const missing = ({ unserved }: Packing): number => unserved.reduce((sum, { count }) => sum + count, 0);

/** Spreads evenly over 0 to 1, so that rounds differ without a random source. */
const scatter = (step: number): number => (step * step * 0.618_033_988_75) % 1;

function inOrder(items: readonly Item[], round: number): Order {
  // Sorted by worth, a long list would show each node only items of one size.
  if (items.length > FEW_WANTS)
    return {
      items: items.filter(({ want }) => isPicky(want.demand)),
      fillers: items.filter(({ want }) => !isPicky(want.demand)),
    };
  const weigh = ({ worth }: Item, at: number): number =>
    worth * (1 + (round % 2) * 3 * scatter(round * 31 + at));
  const sorted = items
    .map((item, at) => ({ item, weight: weigh(item, at) }))
    .sort((a, b) => b.weight - a.weight)
    .map(({ item }) => item);
  return { items: sorted, fillers: [] };
}

/**
 * A cheap set of new nodes for the portions. One greedy pass leaves the awkward items for last, each on
 * a node of its own; so passes are repeated, with corrected worths and shaken prices, while the steps last.
 */
export function pack(fitter: Fitter, portions: readonly Portion[], rules: PackingRules): Packing {
  const { moulds, mostPerNode } = rules;
  const [untilStep, from] = [fitter.steps + rules.steps, fitter.taken.length];
  const items: Item[] = [];
  const unfit: Portion[] = [];
  for (const portion of portions) {
    const item = itemOf(fitter, portion, moulds, mostPerNode);
    if (item) items.push(item);
    else unfit.push(portion);
  }
  const tries = Math.ceil(TRIES_TIMES_WANTS / items.length);
  const lookahead = items.length > FEW_WANTS ? LOOKAHEAD : FEW_WANTS;
  const rounds = items.length * moulds.length > 1 ? MOST_ROUNDS : 1;
  let best: Packing | undefined;
  for (let round = 0; !best || (round < rounds && fitter.steps < untilStep); round++) {
    const costOf = (mould: Mould): number =>
      round % 3 === 2 ? mould.cost * (1 + scatter(round * 17 + moulds.indexOf(mould))) : mould.cost;
    const mostOfHead = round % 5 === 4 ? 1 + (((round + 1) / 5) % 4) : Infinity;
    const packing = packOnce(fitter, inOrder(items, round), {
      ...rules,
      tries,
      lookahead,
      mostOfHead,
      costOf,
    });
    fitter.releaseFrom(from);
    if (!best || (missing(packing) - missing(best) || packing.cost - best.cost) < 0) best = packing;
    if (fitter.steps < untilStep) revalue(items, packing.batches);
  }
  for (const { shared } of best.batches) if (shared.length > 0) fitter.take(shared);
  return { ...best, unserved: best.unserved.concat(unfit) };
}
