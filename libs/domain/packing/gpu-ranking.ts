import type { Arrivals } from './arrivals.js';
import type { Fit } from './fit.js';
import { SAMPLE_SIZE, sampledFits } from './sampled-fits.js';
import { type Shape, shapeKey } from './shape.js';
import { Shortlists } from './shortlists.js';
import type { Valuation } from './valuation.js';

/** How many classes each ranking earns the right to score, and how many such rights can be saved up. */
const EARNED = 64;
const MAX_SAVED = 2 ** 16;
/** A long catch-up pays only for a shape that keeps coming: it must have come once for each this many classes. */
const BACKLOG_PER_SIGHTING = 2048;
const MAX_SIGHTED_SHAPES = 1024;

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
  private readonly sightings = new Map<string, number>();

  constructor(private readonly classes: Arrivals) {}

  *fits(shape: Shape, valuation: Valuation): Generator<Fit, void, undefined> {
    if (this.shortlists?.valuation !== valuation) this.shortlists = new Shortlists(this.classes, valuation);
    this.saved = Math.min(MAX_SAVED, this.saved + EARNED);
    const backlog = this.shortlists.known(shape)?.backlog() ?? this.classes.countSince(0);
    const allowed = Math.min(this.saved, this.sight(shape) * BACKLOG_PER_SIGHTING);
    if (backlog > Math.max(allowed, SAMPLE_SIZE)) {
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

  /** How often the shape has been ranked lately, this time included. */
  private sight(shape: Shape): number {
    if (this.sightings.size >= MAX_SIGHTED_SHAPES) this.sightings.clear();
    const key = shapeKey(shape);
    const times = (this.sightings.get(key) ?? 0) + 1;
    this.sightings.set(key, times);
    return times;
  }
}
