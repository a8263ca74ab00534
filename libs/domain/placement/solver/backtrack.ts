import type { Demand } from '#contracts';
import { type Kind, timesOver } from './kinds.js';
import { LazyList, type Solution, type Trial, undoAll } from './trial.js';

export interface SearchLimits {
  readonly mostPerNode: number;
  /** Nodes to look at after the first dead end. With 0 the search is first fit. */
  readonly steps: number;
}

/** One bundle's place in the search. */
interface Frame {
  readonly order: LazyList<string>;
  position: number;
  /** What the nodes were like on which this bundle led nowhere. */
  failed?: Set<string>;
}

/** The nodes in use, and then the others, the roomiest first: so few nodes are needed. */
function* orderFor(trial: Trial, { demand, bundles }: Kind, inUse: string[]): Generator<string> {
  yield* inUse;
  const seen = new Set(inUse);
  for (let copies = bundles.length; copies > 0; copies >>= 1) {
    for (const node of trial.candidates(timesOver(demand, copies))) {
      if (!seen.has(node)) yield node;
      seen.add(node);
    }
  }
}

/**
 * Trying every node for every bundle meets each solution once for each way to permute equal bundles and
 * equal nodes. So equal bundles take nodes in one fixed order, and a node is skipped when one like it
 * has failed. The last kind is never rearranged: filling each node in turn seats as many as anything can.
 */
export function backtrack(
  trial: Trial,
  kinds: readonly Kind[],
  survivors: readonly string[],
  { mostPerNode, steps }: SearchLimits,
): Solution {
  const items = kinds.flatMap((kind) => kind.bundles.map((bundle) => ({ kind, bundle })));
  const lastKindFrom = items.length - (kinds.at(-1)?.bundles.length ?? 0);
  const loads = new Map<string, number>();
  const load = (node: string, change: number): void => {
    const count = (loads.get(node) ?? 0) + change;
    if (count > 0) loads.set(node, count);
    else loads.delete(node);
  };
  for (const node of survivors) load(node, 1);
  const seated: (Frame & { node: string; bundle: number })[] = [];
  let stepsLeft = Infinity;

  const advance = (frame: Frame, demand: Demand): string | undefined => {
    for (let node; (node = frame.order.at(frame.position)) !== undefined; frame.position++) {
      stepsLeft--;
      if ((loads.get(node) ?? 0) >= mostPerNode || frame.failed?.has(trial.likeness(node))) continue;
      if (trial.take(node, demand)) return node;
    }
    return undefined;
  };

  let resumed: Frame | undefined;
  for (let item; (item = items[seated.length]);) {
    const before = items[seated.length - 1]?.kind === item.kind ? seated.at(-1) : undefined;
    const frame: Frame = resumed ?? {
      order: before?.order ?? new LazyList(orderFor(trial, item.kind, [...loads.keys()])),
      position: before?.position ?? 0,
    };
    resumed = undefined;
    const node = advance(frame, item.kind.demand);
    if (node !== undefined) {
      seated.push({ ...frame, node, bundle: item.bundle });
      load(node, 1);
      continue;
    }
    stepsLeft = Math.min(stepsLeft, steps);
    let last;
    do {
      if (!(last = seated.pop())) return 'impossible';
      trial.undo();
      load(last.node, -1);
    } while (seated.length >= lastKindFrom);
    if (stepsLeft <= 0) {
      undoAll(trial, seated.length);
      return 'gave-up';
    }
    const failed = (last.failed ?? new Set<string>()).add(trial.likeness(last.node));
    resumed = { order: last.order, position: last.position + 1, failed };
  }
  return seated.map(({ bundle, node }) => ({ bundle, node }));
}
