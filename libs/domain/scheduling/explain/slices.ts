/** Work that yields wherever its caller may stop, apply events and plan. So it must hold no transaction there. */
export type Sliced<Result = void> = Generator<void, Result, void>;

/** Items between two yields, where each takes about a microsecond. */
export const ITEMS_AT_ONCE = 512;

/** For work whose items differ in cost, and which counts that cost in steps of about a microsecond. */
export class Pauses {
  private lastSteps = 0;

  isDue(steps: number): boolean {
    if (steps < this.lastSteps + ITEMS_AT_ONCE) return false;
    this.lastSteps = steps;
    return true;
  }
}

export function inOneGo<Result>(work: Sliced<Result>): Result {
  for (;;) {
    const step = work.next();
    if (step.done) return step.value;
  }
}

/** Leaves out the items for which `convert` gives nothing. */
export function* mapInSlices<Item, Converted>(
  items: Iterable<Item>,
  convert: (item: Item) => Converted | undefined,
  atOnce = ITEMS_AT_ONCE,
): Sliced<Converted[]> {
  const all: Converted[] = [];
  let count = 0;
  for (const item of items) {
    const converted = convert(item);
    if (converted !== undefined) all.push(converted);
    if (++count % atOnce === 0) yield;
  }
  return all;
}

/** A stable merge sort. It gives a new list. */
export function* sortInSlices<Item>(
  items: readonly Item[],
  compare: (a: Item, b: Item) => number,
): Sliced<Item[]> {
  yield;
  if (items.length <= ITEMS_AT_ONCE) return items.toSorted(compare);
  const left = yield* sortInSlices(items.slice(0, items.length >> 1), compare);
  const right = yield* sortInSlices(items.slice(left.length), compare);
  if (compare(left.at(-1) as Item, right[0] as Item) <= 0) return left.concat(right);
  const merged: Item[] = [];
  let [inLeft, inRight] = [0, 0];
  while (inLeft < left.length && inRight < right.length) {
    const [a, b] = [left[inLeft] as Item, right[inRight] as Item];
    if (compare(a, b) <= 0) inLeft = merged.push(a) - inRight;
    else inRight = merged.push(b) - inLeft;
    if (merged.length % ITEMS_AT_ONCE === 0) yield;
  }
  return merged.concat(left.slice(inLeft), right.slice(inRight));
}
