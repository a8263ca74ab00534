/** An item knows its own index, so that it can leave from the middle. It is in one heap at most. */
export interface HeapItem {
  /** -1 while it is in no heap. */
  heapIndex: number;
}

export class Heap<Item extends HeapItem> {
  private readonly items: Item[] = [];

  constructor(private readonly compare: (a: Item, b: Item) => number) {}

  get first(): Item | undefined {
    return this.items[0];
  }

  /** Adds the item, or moves it to where it now belongs. */
  put(item: Item): void {
    if (item.heapIndex < 0) item.heapIndex = this.items.push(item) - 1;
    for (let up = this.parent(item); up && this.compare(item, up) < 0; up = this.parent(item))
      this.swap(item, up);
    for (let down = this.child(item); down && this.compare(down, item) < 0; down = this.child(item))
      this.swap(item, down);
  }

  delete(item: Item): void {
    const last = this.items.at(-1);
    if (!last || item.heapIndex < 0) return;
    this.swap(item, last);
    this.items.pop();
    item.heapIndex = -1;
    if (last !== item) this.put(last);
  }

  private parent({ heapIndex }: Item): Item | undefined {
    return heapIndex > 0 ? this.items[(heapIndex - 1) >> 1] : undefined;
  }

  /** The one that goes first. */
  private child({ heapIndex }: Item): Item | undefined {
    const left = this.items[2 * heapIndex + 1];
    const right = this.items[2 * heapIndex + 2];
    return left && right && this.compare(right, left) < 0 ? right : left;
  }

  private swap(a: Item, b: Item): void {
    [a.heapIndex, b.heapIndex] = [b.heapIndex, a.heapIndex];
    this.items[a.heapIndex] = a;
    this.items[b.heapIndex] = b;
  }
}
