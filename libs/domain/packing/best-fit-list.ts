/**
 * Items in best-fit order, of which a reader wants those that have enough cores and enough memory.
 *
 * A scan from the first item that is large enough would do, but a busy cluster has thousands of nodes with memory and
 * no cores, or cores and no memory, and each task would pass them all. So the list is cut into blocks. A block in which
 * a scan found nothing notes its frontier: the items that no other there exceeds in both. Later scans pass the block in
 * one step, unless something on that frontier has room.
 */
import type { Shape } from './shape.js';

const MAX_BLOCK_LENGTH = 128;

export type Size = Pick<Shape, 'cpuMillis' | 'memoryBytes'>;

interface Block<Item> {
  /** Never empty. */
  readonly items: Item[];
  /** From the most cores to the most memory. It may still count items that have left. */
  frontier: Size[] | undefined;
}

/** The position of the first item that passes, in a list where all those that fail come first. */
export function bisect<Item>(items: readonly Item[], passes: (item: Item) => boolean): number {
  let low = 0;
  let high = items.length;
  while (low < high) {
    const middle = (low + high) >>> 1;
    if (passes(items[middle] as Item)) high = middle;
    else low = middle + 1;
  }
  return low;
}

function frontierOf(items: readonly Size[]): Size[] {
  const frontier: Size[] = [];
  let mostBytes = -Infinity;
  for (const item of items.toSorted((a, b) => b.cpuMillis - a.cpuMillis)) {
    if (item.memoryBytes <= mostBytes) continue;
    mostBytes = item.memoryBytes;
    frontier.push(item);
  }
  return frontier;
}

function reaches(frontier: readonly Size[], { cpuMillis, memoryBytes }: Size): boolean {
  for (const corner of frontier) {
    if (corner.cpuMillis < cpuMillis) return false;
    if (corner.memoryBytes >= memoryBytes) return true;
  }
  return false;
}

export class BestFitList<Item extends Size> {
  length = 0;
  private readonly blocks: Block<Item>[] = [];

  /** No two items may tie. */
  constructor(private readonly compare: (a: Item, b: Item) => number) {}

  add(item: Item): void {
    const { blocks } = this;
    const isAfter = (other: Item): boolean => this.compare(other, item) > 0;
    const at = Math.min(this.blockOfFirst(isAfter), blocks.length - 1);
    const block = blocks[at];
    this.length++;
    if (!block) return void blocks.push({ items: [item], frontier: undefined });
    const { items } = block;
    items.splice(bisect(items, isAfter), 0, item);
    if (block.frontier && !reaches(block.frontier, item)) block.frontier = undefined;
    if (items.length > MAX_BLOCK_LENGTH)
      blocks.splice(at + 1, 0, { items: items.splice(MAX_BLOCK_LENGTH / 2), frontier: block.frontier });
  }

  /** It must be in the list. */
  delete(item: Item): void {
    const { blocks } = this;
    const at = this.blockOfFirst((other) => this.compare(other, item) >= 0);
    const [block, next] = [blocks[at], blocks[at + 1]];
    if (!block) return;
    const { items } = block;
    items.splice(items.indexOf(item), 1);
    this.length--;
    if (items.length === 0) blocks.splice(at, 1);
    else if (next && items.length + next.items.length <= MAX_BLOCK_LENGTH / 2)
      blocks.splice(at, 2, { items: items.concat(next.items), frontier: undefined });
  }

  /** The first that has room, from the first that `isFrom` passes. That must pass all the later ones too. */
  firstWith(size: Size, isFrom: (item: Item) => boolean): Item | undefined {
    const { blocks } = this;
    const first = this.blockOfFirst(isFrom);
    for (let at = first, block = blocks[at]; block; block = blocks[++at]) {
      if (block.frontier && !reaches(block.frontier, size)) continue;
      const { items } = block;
      const start = at === first ? bisect(items, isFrom) : 0;
      for (let position = start, item = items[start]; item; item = items[++position])
        if (item.cpuMillis >= size.cpuMillis && item.memoryBytes >= size.memoryBytes) return item;
      if (start === 0) block.frontier = frontierOf(items);
    }
    return undefined;
  }

  private blockOfFirst(passes: (item: Item) => boolean): number {
    return bisect(this.blocks, ({ items }) => passes(items[items.length - 1] as Item));
  }
}
