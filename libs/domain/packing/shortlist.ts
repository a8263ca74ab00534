import { type Arrivals, isInUse } from './arrivals.js';
import { bisect } from './bisect.js';
import { bestFit, compareFits, type Fit } from './fit.js';
import type { Shape } from './shape.js';
import type { Valuation } from './valuation.js';

const FIRST_LENGTH = 64;
const GROWTH = 4;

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
  length = FIRST_LENGTH;
  /** How many fits it has worked out in all. */
  scored = 0;

  constructor(
    private readonly shape: Shape,
    private readonly classes: Arrivals,
    private readonly valuation: Valuation,
    private readonly onGrowth: (added: number) => void,
  ) {
    onGrowth(this.length);
  }

  /** How many classes it may have to score before it can name the best. */
  backlog(): number {
    const hasRunOut = this.cutoff && !this.firstInUseAfter(undefined);
    return this.classes.countSince(hasRunOut ? 0 : this.seenId);
  }

  /** The best fit of all, or the next after `previous`. */
  next(previous?: Fit): Fit | undefined {
    this.catchUp();
    const fit = this.firstInUseAfter(previous);
    if (fit || !this.cutoff) return fit;
    // A reader that turns down most nodes will do so again; running out through use needs no longer list.
    if (previous && this.fits.filter((kept) => isInUse(kept.roomClass)).length >= this.length / 2) {
      this.onGrowth(this.length * (GROWTH - 1));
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
    for (const roomClass of this.classes.since(this.seenId, this.shape)) {
      const fit = bestFit(roomClass, this.shape, this.valuation);
      if (!fit) continue;
      this.scored += 1;
      if (this.cutoff && compareFits(fit, this.cutoff) > 0) continue;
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
    return bisect(this.fits, (other) => compareFits(other, fit) > 0);
  }
}
