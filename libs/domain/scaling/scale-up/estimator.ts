/**
 * Estimates a cheap set of new nodes for some classes.
 *
 * One greedy pass leaves the awkward items for last, each on a node of its own. So passes are repeated while
 * the steps last, and the best is kept. After each pass an item's value moves towards what it turned out to
 * cost, so that the next one places the awkward items first.
 */
import { covers } from '../../fit/index.js';
import {
  binPack,
  unitCost,
  type BinPacking,
  type NodeBatch,
  type PackingItem,
  type PackingPass,
} from './bin-packing.js';
import type { FitChecker } from './fit-checker.js';
import type { NodeTemplate } from './node-templates.js';
import { isConstrained, type PendingClass } from './pending-classes.js';

const MAX_PASSES = 60;
/** Up to this many items, each node is offered all of them. Of more, it sees the next few in the queue. */
const FEW_ITEMS = 300;
const LOOKAHEAD = 48;
/** The more items there are, the fewer types are compared for each node. */
const TYPES_TIMES_ITEMS = 8000;

/** How passes differ: each variation applies to every nth. The periods share no factor, so every combination occurs. */
const VARIATIONS = {
  /** An item is sorted as if its value were higher, by up to `maxRise` times itself. */
  order: { every: 2, maxRise: 3 },
  /** A type is compared as if its cost were higher, likewise. */
  costs: { every: 3, maxRise: 1 },
  /** A node takes no more than so many of its first item: each of `limits` in turn. */
  firstItem: { every: 5, limits: [2, 3, 4, 1] },
} as const;

/** Spreads evenly over 0 to 1, so that passes differ without a random source. */
const scatter = (step: number): number => (step * step * 0.618_033_988_75) % 1;

export interface EstimateLimits extends Pick<PackingPass, 'headroom' | 'maxPerNode'> {
  /** No further pass starts after this many steps of the checker. */
  readonly steps: number;
}

/** Passes are numbered from 0, and the first has no variation. */
function passOf(number: number, items: readonly PackingItem[], limits: EstimateLimits): PackingPass {
  const { order, costs, firstItem } = VARIATIONS;
  const applies = ({ every }: { every: number }): boolean => (number + 1) % every === 0;
  const orderRise = applies(order) ? order.maxRise : 0;
  const costRise = applies(costs) ? costs.maxRise : 0;
  const limit = firstItem.limits[Math.floor(number / firstItem.every) % firstItem.limits.length];
  const templates = [...limits.headroom.keys()];
  const pass = {
    ...limits,
    maxOfFirst: applies(firstItem) && limit ? limit : Infinity,
    typesCompared: Math.ceil(TYPES_TIMES_ITEMS / items.length),
    costOf: (template: NodeTemplate) =>
      template.cost * (1 + costRise * scatter(number * 17 + templates.indexOf(template))),
  };
  // Sorted by value, a long list would show each node only items of one size.
  if (items.length > FEW_ITEMS) {
    const isHard = ({ pendingClass }: PackingItem): boolean => isConstrained(pendingClass.demand);
    const fillers = items.filter((item) => !isHard(item));
    return { ...pass, items: items.filter(isHard), fillers, lookahead: LOOKAHEAD };
  }
  const sorted = items
    .map((item, at) => ({ item, weight: item.value * (1 + orderRise * scatter(number * 31 + at)) }))
    .sort((a, b) => b.weight - a.weight);
  return { ...pass, items: sorted.map(({ item }) => item), fillers: [], lookahead: FEW_ITEMS };
}

/** Valued on the type that suits it best, and only that one is put to the filters. Nothing if no type holds it. */
function itemOf(
  checker: FitChecker,
  pendingClass: PendingClass,
  templates: readonly NodeTemplate[],
  maxPerNode: number,
): PackingItem | undefined {
  const { demand } = pendingClass;
  let best: NodeTemplate | undefined;
  let value = Infinity;
  for (const template of templates) {
    if (!covers(template.node.free, demand) || (demand.gpu && template.node.gpus.length === 0)) continue;
    const cost = unitCost(demand, template, maxPerNode);
    if (cost >= value) continue;
    best = template;
    value = cost;
  }
  if (!best) return undefined;
  if (!checker.refusal(best.node, pendingClass)) return { pendingClass, value, left: 0, next: undefined };
  const others = templates.filter((template) => template !== best);
  return itemOf(checker, pendingClass, others, maxPerNode);
}

/** A node's cost is shared among its items by their values. An item that was not all placed doubles its value. */
function revalue(items: readonly PackingItem[], batches: readonly NodeBatch[]): void {
  const paid = new Map<PackingItem, { cost: number; count: number }>();
  for (const { template, contents, value, nodes } of batches) {
    for (const { item, count } of contents) {
      const sum = paid.get(item) ?? { cost: 0, count: 0 };
      const cost = sum.cost + (nodes * count * item.value * template.cost) / value;
      paid.set(item, { cost, count: sum.count + nodes * count });
    }
  }
  for (const item of items) {
    const { cost = 0, count = 0 } = paid.get(item) ?? {};
    item.value = count < item.pendingClass.unplaced ? item.value * 2 : (item.value + cost / count) / 2;
  }
}

function isBetter(packing: BinPacking, than: BinPacking): boolean {
  return packing.unplaced === than.unplaced ? packing.cost < than.cost : packing.unplaced < than.unplaced;
}

/** What the batches hold no longer counts as unplaced, and their shared devices stay taken. */
export function estimate(checker: FitChecker, classes: PendingClass[], limits: EstimateLimits): NodeBatch[] {
  const lastStep = checker.steps + limits.steps;
  const savepoint = checker.savepoint();
  const templates = [...limits.headroom.keys()];
  const items = classes.flatMap((each) => itemOf(checker, each, templates, limits.maxPerNode) ?? []);
  const passes = items.length * templates.length > 1 ? MAX_PASSES : 1;
  let latest = binPack(checker, passOf(0, items, limits));
  let best = latest;
  for (let number = 1; number < passes && checker.steps < lastStep; number++) {
    checker.rollBack(savepoint);
    revalue(items, latest.batches);
    latest = binPack(checker, passOf(number, items, limits));
    if (isBetter(latest, best)) best = latest;
  }
  checker.rollBack(savepoint);
  for (const { contents, nodes, shared } of best.batches) {
    checker.take(shared);
    for (const { item, count } of contents) item.pendingClass.unplaced -= nodes * count;
  }
  return best.batches;
}
