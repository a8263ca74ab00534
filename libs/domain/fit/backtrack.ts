import type { Demand } from '#contracts';
import { type DemandClass, multiplied, totalOf } from './demands.js';
import { LazyList, rollBack, type Transaction } from './transaction.js';

/** Nodes to look at after the first dead end. */
const SEARCH_STEPS = 50_000;

/** `gave-up`: the search ran out of steps, so there may be a solution. */
export type SearchFailure = 'impossible' | 'gave-up';

/** One member's place in the search. */
interface Frame {
  readonly order: LazyList<string>;
  position: number;
  /** The signatures of the nodes on which this member led nowhere. */
  failed?: Set<string>;
}

/** The nodes in use, and then the others, the roomiest first: so few nodes are needed. */
function* orderFor(
  transaction: Transaction,
  { demand, members }: DemandClass,
  inUse: string[],
): Generator<string> {
  yield* inUse;
  const seen = new Set(inUse);
  for (let copies = members.length; copies > 0; copies >>= 1) {
    for (const node of transaction.candidates(multiplied(demand, copies))) {
      if (!seen.has(node)) yield node;
      seen.add(node);
    }
  }
}

/**
 * Trying every node for every member meets each solution once for each way to permute equal members and
 * equal nodes. So equal members take nodes in one fixed order, and a node is skipped when one like it
 * has failed. The last class is never rearranged: filling each node in turn places as many as anything can.
 * With no `steps` it is first fit.
 */
function backtrack(
  transaction: Transaction,
  classes: readonly DemandClass[],
  survivors: readonly string[],
  { mostPerNode, steps }: { mostPerNode: number; steps: number },
): number[] | SearchFailure {
  const items = classes.flatMap((of) => of.members.map((member) => ({ of, member })));
  const lastClassFrom = items.length - (classes.at(-1)?.members.length ?? 0);
  const loads = new Map<string, number>();
  const load = (node: string, change: number): void => {
    const count = (loads.get(node) ?? 0) + change;
    if (count > 0) loads.set(node, count);
    else loads.delete(node);
  };
  for (const node of survivors) load(node, 1);
  const stack: (Frame & { node: string })[] = [];
  let stepsLeft = Infinity;

  const advance = (frame: Frame, demand: Demand): string | undefined => {
    for (; ; frame.position++) {
      const node = frame.order.at(frame.position);
      if (node === undefined) return undefined;
      stepsLeft--;
      if ((loads.get(node) ?? 0) >= mostPerNode || frame.failed?.has(transaction.signature(node))) continue;
      if (transaction.place(node, demand)) return node;
    }
  };

  let resumed: Frame | undefined;
  for (let item = items[0]; item; item = items[stack.length]) {
    const before = items[stack.length - 1]?.of === item.of ? stack.at(-1) : undefined;
    const frame: Frame = resumed ?? {
      order: before?.order ?? new LazyList(orderFor(transaction, item.of, [...loads.keys()])),
      position: before?.position ?? 0,
    };
    resumed = undefined;
    const node = advance(frame, item.of.demand);
    if (node !== undefined) {
      stack.push({ ...frame, node });
      load(node, 1);
      continue;
    }
    stepsLeft = Math.min(stepsLeft, steps);
    let last;
    do {
      last = stack.pop();
      if (!last) return 'impossible';
      transaction.undo();
      load(last.node, -1);
    } while (stack.length >= lastClassFrom);
    if (stepsLeft <= 0) {
      rollBack(transaction, stack.length);
      return 'gave-up';
    }
    const failed = (last.failed ?? new Set<string>()).add(transaction.signature(last.node));
    resumed = { order: last.order, position: last.position + 1, failed };
  }
  return items.map(({ member }) => member);
}

/** Whether all of the class fit when it has the nodes to itself. */
function fitsAlone(transaction: Transaction, { demand, members }: DemandClass): boolean {
  let copies = 0;
  for (const node of transaction.candidates(demand)) {
    while (copies < members.length && transaction.place(node, demand)) copies++;
    if (copies === members.length) break;
  }
  rollBack(transaction, copies);
  return copies === members.length;
}

/** Whether the nodes that any class could use have enough cores and memory between them. */
function hasEnoughInAll(transaction: Transaction, classes: readonly DemandClass[]): boolean {
  const seen = new Set<string>();
  let cpuMillis = totalOf(classes, 'cpuMillis');
  let memoryBytes = totalOf(classes, 'memoryBytes');
  for (const { demand } of classes) {
    for (const node of transaction.candidates(demand)) {
      if (seen.has(node)) continue;
      seen.add(node);
      cpuMillis -= transaction.free(node).cpuMillis;
      memoryBytes -= transaction.free(node).memoryBytes;
      if (cpuMillis <= 0 && memoryBytes <= 0) return true;
    }
  }
  return false;
}

/** First fit; then counting, which often shows that there is no solution; and only then the search. */
export function search(
  transaction: Transaction,
  classes: readonly DemandClass[],
  survivors: readonly string[],
  mostPerNode: number,
): number[] | SearchFailure {
  const firstFit = backtrack(transaction, classes, survivors, { mostPerNode, steps: 0 });
  if (firstFit !== 'gave-up') return firstFit;
  if (!classes.every((it) => fitsAlone(transaction, it)) || !hasEnoughInAll(transaction, classes))
    return 'impossible';
  return backtrack(transaction, classes, survivors, { mostPerNode, steps: SEARCH_STEPS });
}
