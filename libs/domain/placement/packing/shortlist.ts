import { bestFit, compareFits, type Fit } from './fit.js';
import { isInUse, type RoomClasses } from './room-classes.js';
import type { Shape } from './shape.js';
import type { Valuation } from './valuation.js';

const FIRST_LENGTH = 64;
const GROWTH = 8;

/**
 * The best classes for one shape, in order. Scoring every class for every task is too slow, and keeping every
 * score for every shape too large. So this keeps the best few, scores only the classes that appeared since it
 * was last read, and looks at all of them again only when it runs out.
 */
export class Shortlist {
  private fits: Fit[] = [];
  /** Every class that fits at least as well as this is in the list. Absent when none was left out. */
  private cutoff: Fit | undefined;
  private seenId = 0;
  /** The list holds up to twice this many. */
  private length = FIRST_LENGTH;
  readAt = 0;

  constructor(
    private readonly shape: Shape,
    private readonly classes: RoomClasses,
    private readonly valuation: Valuation,
  ) {}

  /** The best fit of all, or the next after `previous`. */
  next(previous?: Fit): Fit | undefined {
    this.catchUp();
    const fit = this.firstInUseAfter(previous);
    if (fit || !this.cutoff) return fit;
    // A reader that turns down most nodes will do so again; running out through use needs no longer list.
    if (previous && this.fits.filter((kept) => isInUse(kept.roomClass)).length >= this.length / 2) {
      this.length *= GROWTH;
    }
    this.fits = [];
    this.cutoff = undefined;
    this.seenId = 0;
    return this.next(previous);
  }

  private firstInUseAfter(previous: Fit | undefined): Fit | undefined {
    const position = previous ? this.positionAfter(previous) : 0;
    for (let fit = this.fits[position]; fit; fit = this.fits[position]) {
      if (isInUse(fit.roomClass)) return fit;
      this.fits.splice(position, 1);
    }
    return undefined;
  }

  private catchUp(): void {
    if (this.seenId === this.classes.lastId) return;
    for (const roomClass of this.classes.since(this.seenId)) {
      const fit = bestFit(roomClass, this.shape, this.valuation);
      if (!fit || (this.cutoff && compareFits(fit, this.cutoff) > 0)) continue;
      this.fits.splice(this.positionAfter(fit), 0, fit);
      if (this.fits.length >= 2 * this.length) this.trim();
    }
    this.seenId = this.classes.lastId;
  }

  private trim(): void {
    this.fits = this.fits.filter((fit) => isInUse(fit.roomClass));
    if (this.fits.length <= this.length) return;
    this.fits.length = this.length;
    this.cutoff = this.fits.at(-1);
  }

  private positionAfter(fit: Fit): number {
    let low = 0;
    let high = this.fits.length;
    while (low < high) {
      const middle = (low + high) >>> 1;
      if (compareFits(this.fits[middle] ?? fit, fit) <= 0) low = middle + 1;
      else high = middle;
    }
    return low;
  }
}
