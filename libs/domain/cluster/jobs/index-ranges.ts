/** A set of task indexes, as sorted ranges that neither overlap nor touch. */
export class IndexRanges {
  size = 0;
  /** Each range's first index, and the one after its last. */
  private readonly bounds: number[] = [];

  has(index: number): boolean {
    return this.boundsUpTo(index) % 2 === 1;
  }

  /** None of the indexes may be in the set. */
  add(start: number, end: number): void {
    const { bounds } = this;
    const at = this.boundsUpTo(start);
    if (at % 2 === 1 || (bounds[at] ?? Infinity) < end)
      throw new Error(`task ${start} is in one state twice`);
    const [joinsBefore, joinsAfter] = [bounds[at - 1] === start, bounds[at] === end];
    if (joinsBefore && joinsAfter) bounds.splice(at - 1, 2);
    else if (joinsBefore) bounds[at - 1] = end;
    else if (joinsAfter) bounds[at] = start;
    else bounds.splice(at, 0, start, end);
    this.size += end - start;
  }

  /** Whether it was in the set. */
  delete(index: number): boolean {
    const { bounds } = this;
    const at = this.boundsUpTo(index);
    if (at % 2 === 0) return false;
    const [isFirst, isLast] = [bounds[at - 1] === index, bounds[at] === index + 1];
    if (isFirst && isLast) bounds.splice(at - 1, 2);
    else if (isFirst) bounds[at - 1] = index + 1;
    else if (isLast) bounds[at] = index;
    else bounds.splice(at, 0, index, index + 1);
    this.size--;
    return true;
  }

  *ranges(): Generator<[start: number, end: number]> {
    for (let at = 0; at < this.bounds.length; at += 2) yield [this.bounds[at] ?? 0, this.bounds[at + 1] ?? 0];
  }

  *[Symbol.iterator](): Generator<number, undefined> {
    for (const [start, end] of this.ranges()) for (let index = start; index < end; index++) yield index;
  }

  /** How many bounds are at or below the index: an odd number inside a range. */
  private boundsUpTo(index: number): number {
    let [low, high] = [0, this.bounds.length];
    while (low < high) {
      const middle = (low + high) >>> 1;
      if ((this.bounds[middle] ?? 0) <= index) low = middle + 1;
      else high = middle;
    }
    return low;
  }
}
