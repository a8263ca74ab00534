import { LRUCache } from 'lru-cache';
import type { EquivalenceClass, EquivalenceClasses } from './equivalence-classes.js';
import { compareScores, type ScoredClass, type Scorer } from './scorer.js';
import { type Shape, shapeKey } from './shape.js';
import { Shortlist } from './shortlist.js';

/** How many classes each ranking adds to the budget for scoring, and the most that it can hold. */
const BUDGET_PER_RANKING = 64;
const MAX_BUDGET = 2 ** 16;
/** A long backlog is scored only for a shape that keeps coming: once for each this many classes. */
const BACKLOG_PER_RANKING = 2048;
const MAX_COUNTED_SHAPES = 1024;
/** Bounds the lengths of all shortlists together: 2,048 shapes, unless some lists have grown. */
const MAX_LISTED = 2 ** 17;

const SAMPLE_SIZE = 32;
/** How many of the newest classes count as recently changed. */
const RECENT = 128;
/** A prime above any list's length, so that stepping by it visits every position once. */
const STRIDE = 15_485_863;

/**
 * Orders the classes with GPUs. An exact order scores every class that the shape has not met, which is too
 * slow when thousands of nodes and of shapes all differ. So it is paid for from a budget, and a shape that
 * cannot afford it gets the best of a sample, as with kube-scheduler's `percentageOfNodesToScore`. Frequent
 * shapes have the least to catch up on, so they stay exact the longest.
 */
export class GpuRanking {
  private readonly shortlists = new LRUCache<string, Shortlist>({
    maxSize: MAX_LISTED,
    sizeCalculation: ({ length }) => length,
  });
  private readonly timesRanked = new Map<string, number>();
  private scorer: Scorer | undefined;
  private budget = MAX_BUDGET;
  private sampleStart = 0;

  constructor(private readonly classes: EquivalenceClasses) {}

  *ranked(shape: Shape, scorer: Scorer): Generator<ScoredClass, void, undefined> {
    if (scorer !== this.scorer) this.shortlists.clear();
    this.scorer = scorer;
    this.budget = Math.min(MAX_BUDGET, this.budget + BUDGET_PER_RANKING);
    const key = shapeKey(shape);
    if (this.timesRanked.size >= MAX_COUNTED_SHAPES) this.timesRanked.clear();
    const times = (this.timesRanked.get(key) ?? 0) + 1;
    this.timesRanked.set(key, times);

    const shortlist = this.shortlists.peek(key) ?? new Shortlist(shape, this.classes, scorer);
    if (shortlist.backlog() > Math.max(SAMPLE_SIZE, Math.min(this.budget, times * BACKLOG_PER_RANKING))) {
      yield* this.sampled(shape, scorer);
      return;
    }
    this.shortlists.set(key, shortlist);
    let next: ScoredClass | undefined;
    do {
      const { scored, length } = shortlist;
      next = shortlist.next(next);
      this.budget = Math.max(0, this.budget - (shortlist.scored - scored));
      // The cache measures an entry only when it is added.
      if (shortlist.length > length && this.shortlists.peek(key) === shortlist) {
        this.shortlists.delete(key);
        this.shortlists.set(key, shortlist);
      }
      if (next) yield next;
    } while (next);
  }

  /**
   * Every class that fits, a sorted sample at a time. Up to half of the first is nodes that changed last, which
   * keeps filling what was begun; the rest is drawn from all over the list, from a new start each time.
   */
  private *sampled(shape: Shape, scorer: Scorer): Generator<ScoredClass, void, undefined> {
    const classes = this.classes.withGpus;
    const { length } = classes;
    const taken = new Set<EquivalenceClass>();
    const sample: ScoredClass[] = [];
    const consider = (nodeClass: EquivalenceClass | undefined): void => {
      const scored = nodeClass && scorer.score(nodeClass, shape);
      if (!scored || taken.has(nodeClass)) return;
      taken.add(nodeClass);
      sample.push(scored);
    };
    for (let age = 1; age <= Math.min(length, RECENT) && sample.length < SAMPLE_SIZE / 2; age++)
      consider(classes[length - age]);
    this.sampleStart += SAMPLE_SIZE;
    // `| 0` keeps the walk in integer arithmetic.
    const stride = (STRIDE % length) | 0;
    let position = (((this.sampleStart % length) * stride) % length) | 0;
    for (let step = 0; step < length; step++) {
      consider(classes[position]);
      position = (position + stride) % length;
      if (sample.length >= SAMPLE_SIZE) yield* sample.splice(0).sort(compareScores);
    }
    yield* sample.sort(compareScores);
  }
}
