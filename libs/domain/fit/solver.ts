/**
 * Places the members of a gang or group, all or none.
 *
 * Taking the best node for each member in turn misses solutions: 3, 2 and 2 cores do not go onto nodes of 4
 * and 3 if the 3 takes the larger. So members are classed by demand, the hardest class first, and each
 * strategy starts with the cheapest method that suits it: one node for packing, a bipartite matching for
 * spreading. Where that fails and the strategy allows more, a bounded backtracking search decides.
 */
import type { Demand, Strategy } from '#contracts';
import { type SearchFailure, search } from './backtrack.js';
import { classify, type DemandClass, gpuMillisOf, multiplied, totalOf } from './demands.js';
import { match } from './matching.js';
import type { Placement, Purpose } from './node-info.js';
import { rollBack, type Transaction } from './transaction.js';

/** What must be placed at once: one task, the members of a gang, or the missing bundles of a group. */
export interface PlacementRequest {
  readonly purpose: Purpose;
  readonly strategy: Strategy;
  readonly demands: readonly Demand[];
  /** In a repair, the node of each member that stays where it is. */
  readonly survivors: readonly string[];
}

const NO_SURVIVORS: readonly string[] = [];

export function requestOfTask(demand: Demand): PlacementRequest {
  return { purpose: 'task', strategy: 'STRICT_PACK', demands: [demand], survivors: NO_SURVIVORS };
}

export function requestOfGang(demand: Demand, size: number, strategy: Strategy): PlacementRequest {
  if (size === 1) return requestOfTask(demand);
  return {
    purpose: 'task',
    strategy,
    demands: new Array<Demand>(size).fill(demand),
    survivors: NO_SURVIVORS,
  };
}

export function keepsStrategy(
  { strategy, survivors }: PlacementRequest,
  placements: readonly { node: string }[],
): boolean {
  if (strategy === 'PACK' || strategy === 'SPREAD') return true;
  const distinct = new Set([...survivors, ...placements.map(({ node }) => node)]).size;
  return distinct === (strategy === 'STRICT_PACK' ? 1 : survivors.length + placements.length);
}

/** Those that only some nodes suit, and then the largest. */
export function hardestFirst(classes: DemandClass[]): DemandClass[] {
  if (classes.length === 1) return classes;
  const mostCpu = Math.max(1, ...classes.map(({ demand }) => demand.cpuMillis));
  const mostMemory = Math.max(1, ...classes.map(({ demand }) => demand.memoryBytes));
  const size = (demand: Demand): number => demand.cpuMillis / mostCpu + demand.memoryBytes / mostMemory;
  const constrained = ({ selector, claims, custom }: Demand): number =>
    selector || claims || custom ? 1 : 0;
  return classes.sort(
    ({ demand: a }, { demand: b }) =>
      constrained(b) - constrained(a) || gpuMillisOf(b) - gpuMillisOf(a) || size(b) - size(a),
  );
}

// Each method gives the members in the order in which it placed them. When it fails, it leaves none placed.

function placeOn(
  transaction: Transaction,
  classes: readonly DemandClass[],
  node: string,
): number[] | undefined {
  const placed: number[] = [];
  for (const { demand, members } of classes) {
    for (const member of members) {
      if (!transaction.place(node, demand)) {
        rollBack(transaction, placed.length);
        return undefined;
      }
      placed.push(member);
    }
  }
  return placed;
}

/** What a node must at least have to hold all the classes. */
function atLeast({ demand, members }: DemandClass, all: readonly DemandClass[]): Demand {
  const [cpuMillis, memoryBytes] = [totalOf(all, 'cpuMillis'), totalOf(all, 'memoryBytes')];
  return { ...multiplied(demand, members.length), cpuMillis, memoryBytes };
}

/** On that of the survivors, if there are any. */
function onOneNode(
  transaction: Transaction,
  classes: readonly DemandClass[],
  { demands, survivors }: PlacementRequest,
): number[] | undefined {
  const [first] = classes;
  if (!first) return [];
  const whole = demands.length === 1 ? first.demand : atLeast(first, classes);
  const failed = new Set<string>();
  for (const node of survivors.length > 0 ? survivors.slice(0, 1) : transaction.candidates(whole)) {
    if (failed.size > 0 && failed.has(transaction.signature(node))) continue;
    const placed = placeOn(transaction, classes, node);
    if (placed) return placed;
    // With one member, trying a node costs less than its signature.
    if (demands.length > 1) failed.add(transaction.signature(node));
  }
  return undefined;
}

/** Members on different nodes can still clash, over a device that both nodes reach. */
function onOwnNodes(
  transaction: Transaction,
  classes: readonly DemandClass[],
  survivors: readonly string[],
): number[] | 'impossible' | 'clash' {
  const pairs = match(transaction, classes, survivors);
  if (!pairs) return 'impossible';
  const clash = pairs.findIndex(({ node, demand }) => !transaction.place(node, demand));
  if (clash < 0) return pairs.map(({ member }) => member);
  rollBack(transaction, clash);
  return 'clash';
}

/** Deals each member to a node that has the fewest so far. It never goes back, so it can miss a solution. */
function roundRobin(
  transaction: Transaction,
  classes: readonly DemandClass[],
  survivors: readonly string[],
): number[] | undefined {
  const loads = new Map<string, number>();
  const loadOf = (node: string): number => loads.get(node) ?? 0;
  for (const node of survivors) loads.set(node, loadOf(node) + 1);
  const placed: number[] = [];
  for (const { demand, members } of classes) {
    const left = members.toReversed();
    let open: Iterable<string> = transaction.candidates(demand);
    for (let level = 0; left.length > 0; level++) {
      const stillOpen: string[] = [];
      for (const node of open) {
        if (loadOf(node) <= level) {
          if (!transaction.place(node, demand)) continue;
          loads.set(node, loadOf(node) + 1);
          placed.push(left.pop() ?? 0);
        }
        stillOpen.push(node);
        if (left.length === 0) break;
      }
      if (stillOpen.length === 0) {
        rollBack(transaction, placed.length);
        return undefined;
      }
      open = stillOpen;
    }
  }
  return placed;
}

function solve(transaction: Transaction, request: PlacementRequest): number[] | SearchFailure {
  const { strategy, survivors } = request;
  const classes = hardestFirst(classify(request.demands));
  if (strategy === 'STRICT_PACK') return onOneNode(transaction, classes, request) ?? 'impossible';
  if (strategy === 'PACK')
    return onOneNode(transaction, classes, request) ?? search(transaction, classes, survivors, Infinity);
  const apart = onOwnNodes(transaction, classes, survivors);
  if (Array.isArray(apart)) return apart;
  if (strategy === 'SPREAD')
    return roundRobin(transaction, classes, survivors) ?? search(transaction, classes, survivors, Infinity);
  return apart === 'clash' ? search(transaction, classes, survivors, 1) : apart;
}

/** A placement for each demand, in their order, or for none. They stay in the transaction. */
export function placeAll(transaction: Transaction, request: PlacementRequest): Placement[] | SearchFailure {
  const from = transaction.placements.length;
  const members = solve(transaction, request);
  if (typeof members === 'string') return members;
  const placements = new Array<Placement>(members.length);
  for (const [at, member] of members.entries())
    placements[member] = transaction.placements[from + at] as Placement;
  return placements;
}
