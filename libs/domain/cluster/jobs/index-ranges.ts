import { encodeIndexes, formatIndexes, parseIndexes, type IndexRange } from '#contracts';

/** Each change in the middle moves all that follows. For more changes than this at once, the set is built anew. */
const FEW_BOUNDS = 64;

/** A set of task indexes, as sorted ranges that neither overlap nor touch. */
export class IndexRanges {
  size = 0;
  /** Each range's first index, and the one after its last. */
  private readonly bounds: number[] = [];
  /** How many bounds at the front are spent. Tasks leave from the front, which must not move all the rest each time. */
  private spent = 0;

  /** The ranges may not overlap. */
  static of(ranges: Iterable<IndexRange>): IndexRanges {
    const set = new IndexRanges();
    for (const [start, end] of ranges) set.add(start, end);
    return set;
  }

  /** In any order, and with repeats. */
  static from(indexes: Iterable<number>): IndexRanges {
    const set = new IndexRanges();
    for (const index of Uint32Array.from(new Set(indexes)).sort()) set.add(index, index + 1);
    return set;
  }

  /** From the text of an event. */
  static parse(text: string | undefined): IndexRanges {
    return IndexRanges.of(text ? parseIndexes(text) : []);
  }

  has(index: number): boolean {
    return this.boundsUpTo(index) % 2 === 1;
  }

  overlaps(other: IndexRanges): boolean {
    for (const range of this.ranges()) if (!other.ranges(...range).next().done) return true;
    return false;
  }

  /** None of the indexes may be in the set. */
  add(start: number, end: number): void {
    const { bounds } = this;
    const at = this.boundsUpTo(start);
    if (at % 2 === 1 || (bounds[at] ?? Infinity) < end)
      throw new Error(`task ${start} is in one state twice`);
    const [joinsBefore, joinsAfter] = [at > this.spent && bounds[at - 1] === start, bounds[at] === end];
    if (joinsBefore && joinsAfter) bounds.splice(at - 1, 2);
    else if (joinsBefore) bounds[at - 1] = end;
    else if (joinsAfter) bounds[at] = start;
    else bounds.splice(at, 0, start, end);
    this.size += end - start;
  }

  /** Whether it was in the set. With `end`, all the indexes up to that one must be. */
  delete(start: number, end = start + 1): boolean {
    const { bounds } = this;
    const at = this.boundsUpTo(start);
    if (at % 2 === 0) return false;
    const [isFirst, isLast] = [bounds[at - 1] === start, bounds[at] === end];
    if (isFirst && isLast) this.removeRange(at - 1);
    else if (isFirst) bounds[at - 1] = end;
    else if (isLast) bounds[at] = start;
    else bounds.splice(at, 0, start, end);
    this.size -= end - start;
    return true;
  }

  /** Removes and gives what the two sets share. */
  take(other: IndexRanges): IndexRanges {
    const shared = this.intersect(other);
    if (shared.bounds.length <= FEW_BOUNDS) for (const range of shared.ranges()) this.delete(...range);
    else {
      const rest = this.without(shared);
      [this.bounds.length, this.spent, this.size] = [0, 0, 0];
      for (const range of rest.ranges()) this.add(...range);
    }
    return shared;
  }

  /** Adds indexes of which none is in the set. */
  addAll(other: IndexRanges): void {
    const isFew = other.bounds.length <= FEW_BOUNDS;
    const ranges = isFew ? other.ranges() : [...this.ranges(), ...other.ranges()].sort((a, b) => a[0] - b[0]);
    if (!isFew) [this.bounds.length, this.spent, this.size] = [0, 0, 0];
    for (const range of ranges) this.add(...range);
  }

  /** It costs by the set that has fewer ranges. */
  intersect(other: IndexRanges): IndexRanges {
    const [few, many] = this.bounds.length <= other.bounds.length ? [this, other] : [other, this];
    const shared = new IndexRanges();
    for (const range of few.ranges()) for (const part of many.ranges(...range)) shared.add(...part);
    return shared;
  }

  without(other: IndexRanges): IndexRanges {
    const rest = new IndexRanges();
    for (const [start, end] of this.ranges()) {
      let from = start;
      for (const [cutStart, cutEnd] of other.ranges(start, end)) {
        if (cutStart > from) rest.add(from, cutStart);
        from = cutEnd;
      }
      if (from < end) rest.add(from, end);
    }
    return rest;
  }

  /** All of them, or what lies from `start` to before `end`. */
  *ranges(start = 0, end = Infinity): Generator<[start: number, end: number]> {
    const { bounds } = this;
    for (let at = this.boundsUpTo(start) & ~1; (bounds[at] ?? Infinity) < end; at += 2)
      yield [Math.max(start, bounds[at] ?? 0), Math.min(end, bounds[at + 1] ?? 0)];
  }

  *[Symbol.iterator](): Generator<number, undefined> {
    for (const [start, end] of this.ranges()) for (let index = start; index < end; index++) yield index;
  }

  /** For an event. */
  encode(): string {
    return encodeIndexes(this.ranges());
  }

  private removeRange(at: number): void {
    if (at > this.spent) return void this.bounds.splice(at, 2);
    this.spent += 2;
    if (this.spent * 2 < this.bounds.length) return;
    this.bounds.splice(0, this.spent);
    this.spent = 0;
  }

  /** How many bounds are at or below the index: an odd number inside a range. */
  private boundsUpTo(index: number): number {
    let [low, high] = [this.spent, this.bounds.length];
    while (low < high) {
      const middle = (low + high) >>> 1;
      if ((this.bounds[middle] ?? 0) <= index) low = middle + 1;
      else high = middle;
    }
    return low;
  }
}

/** Such as "tasks 0-9,12", for what a job has. */
export function tellTasks(all: IndexRanges): string {
  return `${all.size > 1 ? 'tasks' : 'only task'} ${formatIndexes(all.ranges(), 10)}`;
}
