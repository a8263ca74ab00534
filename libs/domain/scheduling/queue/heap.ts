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
    const { items, compare } = this;
    const from = item.heapIndex < 0 ? items.push(item) - 1 : item.heapIndex;
    let at = from;
    while (at > 0) {
      const up = (at - 1) >> 1;
      if (compare(item, items[up] as Item) >= 0) break;
      this.set(at, items[up] as Item);
      at = up;
    }
    if (at === from)
      for (let down = 2 * at + 1; down < items.length; down = 2 * at + 1) {
        if (down + 1 < items.length && compare(items[down + 1] as Item, items[down] as Item) < 0) down++;
        if (compare(items[down] as Item, item) >= 0) break;
        this.set(at, items[down] as Item);
        at = down;
      }
    this.set(at, item);
  }

  delete(item: Item): void {
    const last = item.heapIndex < 0 ? undefined : this.items.pop();
    if (!last) return;
    last.heapIndex = item.heapIndex;
    item.heapIndex = -1;
    if (last !== item) this.put(last);
  }

  private set(at: number, item: Item): void {
    this.items[at] = item;
    item.heapIndex = at;
  }
}
