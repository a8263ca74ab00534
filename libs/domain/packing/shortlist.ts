import { bisect } from './best-fit-list.js';
import { type EquivalenceClasses, hasNodes } from './equivalence-classes.js';
import { compareScores, type ScoredClass, type Scorer } from './scorer.js';
import type { Shape } from './shape.js';

const FIRST_LENGTH = 64;
const GROWTH = 4;

/**
 * The best classes for one shape, in order. Scoring every class for every task is too slow, and keeping every
 * score for every shape too large. So this keeps the best few, scores only the classes that appeared since it
 * was last read, and looks at all of them again only when it runs out.
 */
export class Shortlist {
  /** The list holds up to twice this many. */
  length = FIRST_LENGTH;
  /** How many classes it has scored in all. */
  scored = 0;
  private best: ScoredClass[] = [];
  /** Every class that scores at least as well as this is in the list. Absent when none was left out. */
  private cutoff: ScoredClass | undefined;
  private seenId = 0;

  constructor(
    private readonly shape: Shape,
    private readonly classes: EquivalenceClasses,
    private readonly scorer: Scorer,
  ) {}

  /** How many classes it may have to score before it can name the best. */
  backlog(): number {
    const hasRunOut = this.cutoff && !this.firstAfter(undefined);
    return this.classes.countAfter(hasRunOut ? 0 : this.seenId);
  }

  /** The best class of all, or the next after `previous`. */
  next(previous: ScoredClass | undefined): ScoredClass | undefined {
    if (this.seenId < this.classes.lastId) this.scoreNewClasses();
    const next = this.firstAfter(previous);
    if (next || !this.cutoff) return next;
    // A reader that turns down most nodes will do so again; running out through use needs no longer list.
    if (previous && this.withNodes().length >= this.length / 2) this.length *= GROWTH;
    this.best = [];
    this.cutoff = undefined;
    this.seenId = 0;
    return this.next(previous);
  }

  /** Drops the emptied classes that it passes. */
  private firstAfter(previous: ScoredClass | undefined): ScoredClass | undefined {
    const position = previous ? this.positionAfter(previous) : 0;
    for (let next = this.best[position]; next; next = this.best[position]) {
      if (hasNodes(next.nodeClass)) return next;
      this.best.splice(position, 1);
    }
    return undefined;
  }

  private scoreNewClasses(): void {
    const { withGpus } = this.classes;
    for (let at = this.classes.positionAfter(this.seenId); at < withGpus.length; at++) {
      const nodeClass = withGpus[at];
      const scored = nodeClass && this.scorer.score(nodeClass, this.shape);
      if (!scored) continue;
      this.scored += 1;
      if (this.cutoff && compareScores(scored, this.cutoff) > 0) continue;
      this.best.splice(this.positionAfter(scored), 0, scored);
      if (this.best.length >= 2 * this.length) this.trim();
    }
    this.seenId = this.classes.lastId;
  }

  private trim(): void {
    const all = this.withNodes();
    this.best = all.slice(0, this.length);
    if (all.length > this.length) this.cutoff = this.best.at(-1);
  }

  private withNodes(): ScoredClass[] {
    return this.best.filter(({ nodeClass }) => hasNodes(nodeClass));
  }

  private positionAfter(scored: ScoredClass): number {
    return bisect(this.best, (other) => compareScores(other, scored) > 0);
  }
}
