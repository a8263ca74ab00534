/** An item knows its own slot, so that it can leave from the middle. It is in one heap at most. */
export interface Slotted {
  /** -1 while it is in no heap. */
  slot: number;
}

export class Heap<Item extends Slotted> {
  private readonly items: Item[] = [];

  constructor(private readonly compare: (a: Item, b: Item) => number) {}

  get first(): Item | undefined {
    return this.items[0];
  }

  /** Adds the item, or moves it to where it now belongs. */
  put(item: Item): void {
    if (item.slot < 0) item.slot = this.items.push(item) - 1;
    for (let parent; (parent = this.items[(item.slot - 1) >> 1]) && this.compare(item, parent) < 0;) {
      this.swap(item, parent);
    }
    for (let child; (child = this.lesserChild(item)) && this.compare(child, item) < 0;)
      this.swap(item, child);
  }

  delete(item: Item): void {
    const last = this.items.at(-1);
    if (!last || item.slot < 0) return;
    this.swap(item, last);
    this.items.pop();
    item.slot = -1;
    if (last !== item) this.put(last);
  }

  private lesserChild({ slot }: Item): Item | undefined {
    const left = this.items[2 * slot + 1];
    const right = this.items[2 * slot + 2];
    return left && right && this.compare(right, left) < 0 ? right : left;
  }

  private swap(a: Item, b: Item): void {
    const { slot } = a;
    this.items[(a.slot = b.slot)] = a;
    this.items[(b.slot = slot)] = b;
  }
}
