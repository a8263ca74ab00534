import { type Shape, shapeKey } from './shape.js';

/** Past this many shapes the lighter half is forgotten. */
const MAX_SHAPES = 1024;
/** Past this total every weight is halved, so the mix follows a workload that changes. */
const MAX_WEIGHT = 16_384;

/** The GPU shapes submitted so far, weighted by how often, in bounded memory. */
export class Mix {
  private entries = new Map<string, { readonly shape: Shape; weight: number }>();
  private weight = 0;

  /** Returns the weight that it gave. The root keeps one huge array from drowning everything else. */
  learn(shape: Shape, count: number): number {
    const weight = Math.sqrt(count);
    const key = shapeKey(shape);
    const entry = this.entries.get(key) ?? { shape, weight: 0 };
    entry.weight += weight;
    this.weight += weight;
    this.entries.set(key, entry);
    if (this.entries.size > MAX_SHAPES) this.forgetLighterHalf();
    if (this.weight > MAX_WEIGHT) this.fade();
    return weight;
  }

  /** Each shape's fraction of the mix. */
  shares(): Map<Shape, number> {
    return new Map([...this.entries.values()].map(({ shape, weight }) => [shape, weight / this.weight]));
  }

  private forgetLighterHalf(): void {
    // Among equals the newer stay.
    const kept = [...this.entries].sort(([, a], [, b]) => a.weight - b.weight).slice(-MAX_SHAPES / 2);
    this.entries = new Map(kept);
    this.weight = kept.reduce((sum, [, entry]) => sum + entry.weight, 0);
  }

  private fade(): void {
    for (const entry of this.entries.values()) entry.weight /= 2;
    this.weight /= 2;
  }
}
