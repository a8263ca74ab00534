import type { Arrivals } from './arrivals.js';
import { type Shape, shapeKey } from './shape.js';
import { Shortlist } from './shortlist.js';
import type { Valuation } from './valuation.js';

/** Bounds the lengths of all shortlists together: 2,048 shapes, unless some lists have grown. */
const MAX_LISTED = 2 ** 17;

/** The shortlists made under one valuation. When they take too much memory, the least recently read go. */
export class Shortlists {
  private readonly byShape = new Map<string, { readonly shortlist: Shortlist; readAt: number }>();
  private reads = 0;
  private listed = 0;

  constructor(
    private readonly classes: Arrivals,
    readonly valuation: Valuation,
  ) {}

  known(shape: Shape): Shortlist | undefined {
    return this.byShape.get(shapeKey(shape))?.shortlist;
  }

  of(shape: Shape): Shortlist {
    if (this.listed > MAX_LISTED) this.dropOldest();
    const key = shapeKey(shape);
    let entry = this.byShape.get(key);
    if (!entry) {
      const shortlist = new Shortlist(shape, this.classes, this.valuation, (added) => (this.listed += added));
      this.byShape.set(key, (entry = { shortlist, readAt: 0 }));
    }
    entry.readAt = ++this.reads;
    return entry.shortlist;
  }

  private dropOldest(): void {
    this.listed = 0;
    let isFull = false;
    for (const [key, { shortlist }] of [...this.byShape].sort(([, a], [, b]) => b.readAt - a.readAt)) {
      if (isFull) this.byShape.delete(key);
      else this.listed += shortlist.length;
      isFull = this.listed > (MAX_LISTED * 3) / 4;
    }
  }
}
