import type { Demand, Resources } from '#contracts';

/** A scratch copy of some nodes, which the solver tries bundles on. */
export interface Trial {
  /** Every node that had room for the demand before the first `take`, best first. Others may be among them. */
  candidates(demand: Demand): Iterable<string>;
  /** Seats the demand on the node, if it fits beside what was taken before. */
  take(node: string, demand: Demand): boolean;
  /** Gives back the latest seat. */
  undo(): void;
  free(node: string): Resources;
  /** Equal for nodes that, as they now stand, no bundle could tell apart. */
  likeness(node: string): string;
}

/** `gave-up`: the search ran out of steps, so there may be a solution. */
export type Failure = 'impossible' | 'gave-up';

/** One bundle, by its position in the request, and its node. */
export interface Choice {
  readonly bundle: number;
  readonly node: string;
}

/** The choices in the order in which they stand taken in the trial. After a failure, none does. */
export type Solution = Choice[] | Failure;

export function undoAll(trial: Trial, count: number): void {
  for (let left = count; left > 0; left--) trial.undo();
}

/** Reads a sequence no further than it is asked to, and each item once. */
export class LazyList<Item> {
  private readonly items: Item[] = [];
  private readonly rest: Iterator<Item>;

  constructor(source: Iterable<Item>) {
    this.rest = source[Symbol.iterator]();
  }

  at(position: number): Item | undefined {
    while (position >= this.items.length) {
      const next = this.rest.next();
      if (next.done) return undefined;
      this.items.push(next.value);
    }
    return this.items[position];
  }
}
