import type { Arrivals } from './arrivals.js';
import type { Fit } from './fit.js';
import { SAMPLE_SIZE, sampledFits } from './sampled-fits.js';
import type { Shape } from './shape.js';
import { Shortlists } from './shortlists.js';
import type { Valuation } from './valuation.js';

/** How many classes each ranking earns the right to score, and how many such rights can be saved up. */
const EARNED = 64;
const MAX_SAVED = 2 ** 16;

/**
 * Orders the classes with GPUs. An exact order scores every class that the shape has not met, which is too
 * slow when thousands of rooms and of shapes all differ. So it is paid for from an allowance, and a shape
 * that cannot afford it gets the best of a sample. Frequent shapes have the least to catch up on, so they
 * stay exact the longest.
 */
export class GpuRanking {
  private shortlists: Shortlists | undefined;
  private saved = MAX_SAVED;
  private turn = 0;

  constructor(private readonly classes: Arrivals) {}

  *fits(shape: Shape, valuation: Valuation): Generator<Fit, void, undefined> {
    if (this.shortlists?.valuation !== valuation) this.shortlists = new Shortlists(this.classes, valuation);
    this.saved = Math.min(MAX_SAVED, this.saved + EARNED);
    const backlog = this.shortlists.known(shape)?.backlog() ?? this.classes.countSince(0);
    if (backlog > Math.max(this.saved, SAMPLE_SIZE)) {
      yield* sampledFits(this.classes.list, shape, valuation, (this.turn += SAMPLE_SIZE));
      return;
    }
    const shortlist = this.shortlists.of(shape);
    for (let fit: Fit | undefined; ;) {
      const scored = shortlist.scored;
      fit = shortlist.next(fit);
      this.saved = Math.max(0, this.saved - (shortlist.scored - scored));
      if (!fit) return;
      yield fit;
    }
  }
}
