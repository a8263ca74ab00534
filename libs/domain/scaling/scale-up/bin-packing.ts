/**
 * One greedy pass of bin packing. For the first item that is left, it fills one node of each likely type with
 * that item and those after it, and keeps the node that holds the most value for its cost. The same node is
 * repeated while its items last, so the time follows the number of classes and not that of tasks.
 */
import type { Demand, DeviceGrant } from '#contracts';
import { covers, customAmount, gpuMillisOf, WHOLE_GPU_MILLIS, type NodeInfo } from '../../fit/index.js';
import type { FitChecker } from './fit-checker.js';
import type { NodeTemplate } from './node-templates.js';
import type { PendingClass } from './pending-classes.js';

/** A class while it is packed. */
export interface PackingItem {
  readonly pendingClass: PendingClass;
  /** What placing one member is expected to cost. */
  value: number;
  left: number;
  next: PackingItem | undefined;
}

/** New nodes of one type that each hold the same. */
export interface NodeBatch {
  readonly template: NodeTemplate;
  nodes: number;
  readonly contents: { readonly item: PackingItem; readonly count: number }[];
  /** What is left of each node, and the value of what it holds. */
  readonly rest: NodeInfo;
  readonly value: number;
  /** Devices that other nodes reach too, so that a second node cannot be filled the same way. */
  readonly shared: readonly DeviceGrant[];
}

export interface BinPacking {
  readonly batches: NodeBatch[];
  readonly unplaced: number;
  readonly cost: number;
}

export interface PackingPass {
  readonly items: readonly PackingItem[];
  /** They go into the space that `items` leave, and get nodes of their own afterwards. */
  readonly fillers: readonly PackingItem[];
  /** The types to choose from, and how many more nodes each may have. */
  readonly headroom: ReadonlyMap<NodeTemplate, number>;
  readonly maxPerNode: number;
  /** Of the item that a node is opened for. Fewer than fit may leave space that others use better. */
  readonly maxOfFirst: number;
  /** How many items that do not fit are passed over before a node counts as full. */
  readonly lookahead: number;
  /** How many types are compared for each node: those that suit its first item best. */
  readonly typesCompared: number;
  costOf(template: NodeTemplate): number;
}

/** What one member costs on a node that is full of its like. Space for half a member is left over, on average. */
export function unitCost(demand: Demand, { cost, node }: NodeTemplate, maxPerNode: number): number {
  const { free, freeTasks, gpus } = node;
  let copies = Infinity;
  if (demand.cpuMillis > 0) copies = free.cpuMillis / demand.cpuMillis;
  if (demand.memoryBytes > 0) copies = Math.min(copies, free.memoryBytes / demand.memoryBytes);
  if (demand.gpu) copies = Math.min(copies, (gpus.length * WHOLE_GPU_MILLIS) / gpuMillisOf(demand));
  if (demand.custom) {
    for (const [name, millis] of Object.entries(demand.custom))
      copies = Math.min(copies, customAmount(free, name) / millis);
  }
  return cost / Math.max(1, Math.min(copies - 0.5, freeTasks, maxPerNode));
}

const membersOf = ({ contents }: NodeBatch): number => contents.reduce((sum, { count }) => sum + count, 0);

/** Places items in their order from `first` on, and then from `filler` on. Nothing, if `first` does not fit. */
function fillNode(
  checker: FitChecker,
  template: NodeTemplate,
  [first, filler]: readonly [PackingItem, PackingItem?],
  pass: PackingPass,
): NodeBatch | undefined {
  const savepoint = checker.savepoint();
  const contents: NodeBatch['contents'] = [];
  let [rest, value, members] = [template.node, 0, 0];
  for (const start of [first, filler]) {
    for (let item = start, misses = 0; item && misses < pass.lookahead; item = item.next) {
      // Items that are used up are unlinked, so that no later node walks over them.
      while (item.next?.left === 0) item.next = item.next.next;
      const maxOfItem = item === first && item.next ? pass.maxOfFirst : Infinity;
      const limit = Math.min(item.left, pass.maxPerNode - members, maxOfItem);
      const { count, rest: after } = checker.placeMany(rest, item.pendingClass, limit);
      if (count > 0) contents.push({ item, count });
      else if (item === first) return undefined;
      else misses++;
      rest = after;
      members += count;
      value += count * item.value;
    }
  }
  return { template, nodes: 1, contents, rest, value, shared: checker.rollBack(savepoint) };
}

function fillCandidates(
  checker: FitChecker,
  templates: readonly NodeTemplate[],
  starts: readonly [PackingItem, PackingItem?],
  pass: PackingPass,
): NodeBatch[] {
  const { demand } = starts[0].pendingClass;
  const ranked = templates
    .filter(({ node }) => covers(node.free, demand))
    .map((template) => ({ template, cost: unitCost(demand, template, pass.maxPerNode) }))
    .sort((a, b) => a.cost - b.cost);
  const candidates: NodeBatch[] = [];
  for (const { template } of ranked) {
    const candidate = fillNode(checker, template, starts, pass);
    if (candidate) candidates.push(candidate);
    if (candidates.length >= pass.typesCompared) break;
  }
  return candidates;
}

function repeatsOf({ contents, shared }: NodeBatch, headroom: number): number {
  if (shared.length > 0) return 1;
  const whole = Math.min(...contents.map(({ item, count }) => Math.floor(item.left / count)));
  // The last of a run is chosen anew, since one larger node may take it with the remainder.
  return Math.min(headroom, Math.max(1, whole - 1));
}

/** The shared devices of its batches stay taken. */
export function binPack(checker: FitChecker, pass: PackingPass): BinPacking {
  const { items, fillers, costOf } = pass;
  const headroom = new Map(pass.headroom);
  const batches: NodeBatch[] = [];
  let [cost, unplaced, nextFiller] = [0, 0, 0];
  /** The cheapest way seen to stop early: after so many batches, with one node that holds all that is left. */
  let finish: { after: number; last: NodeBatch; cost: number } | undefined;
  for (const list of [items, fillers]) {
    for (const [at, item] of list.entries()) {
      item.next = list[at + 1];
      item.left = item.pendingClass.unplaced;
      unplaced += item.left;
    }
  }
  for (const [at, first] of items.concat(fillers).entries()) {
    while (first.left > 0) {
      while (fillers[nextFiller]?.left === 0) nextFiller++;
      const filler = at < items.length ? fillers[nextFiller] : undefined;
      let best: NodeBatch | undefined;
      for (const candidate of fillCandidates(checker, [...headroom.keys()], [first, filler], pass)) {
        const { template, value } = candidate;
        if (!best || value * costOf(best.template) > best.value * costOf(template)) best = candidate;
        if (membersOf(candidate) === unplaced && cost + template.cost < (finish?.cost ?? Infinity))
          finish = { after: batches.length, last: candidate, cost: cost + template.cost };
      }
      if (!best) {
        first.left = 0;
        break;
      }
      const allowed = headroom.get(best.template) ?? 0;
      best.nodes = repeatsOf(best, allowed);
      batches.push(best);
      checker.take(best.shared);
      for (const { item, count } of best.contents) item.left -= best.nodes * count;
      unplaced -= best.nodes * membersOf(best);
      cost += best.nodes * best.template.cost;
      if (best.nodes < allowed) headroom.set(best.template, allowed - best.nodes);
      else headroom.delete(best.template);
    }
  }
  if (!finish || (unplaced === 0 && cost <= finish.cost)) return { batches, unplaced, cost };
  return { batches: [...batches.slice(0, finish.after), finish.last], unplaced: 0, cost: finish.cost };
}
