import { Mix } from './mix.js';
import type { GpuKind } from './room.js';
import type { Shape } from './shape.js';
import type { Supply } from './supply.js';
import { Valuation } from './valuation.js';

/** The mix is compared with the one in force each time this fraction of all it has learned is new. */
const REVIEW_FRACTION = 1 / 8;
const MAX_UNREVIEWED = 1024;
/** The fraction of the mix or of the supply that must have moved for a new valuation. */
const DRIFT = 0.05;

/** Keeps a valuation in step with the mix and the supply. A new one voids every score, so it comes in steps. */
export class Forecast {
  private readonly mix = new Mix();
  private learnedWeight = 0;
  private unreviewedWeight = 0;
  private reviewedSupply = 0;
  private mixInForce = new Map<Shape, number>();
  private supplyInForce = new Map<GpuKind, number>();
  private inForce = new Valuation(this.mixInForce, this.supplyInForce);

  constructor(private readonly supply: Supply) {}

  learn(shape: Shape, count: number): void {
    // Work without GPUs can use none wherever it goes, so it has no say in what a GPU is worth.
    if (!shape.gpu || count <= 0) return;
    const weight = this.mix.learn(shape, count);
    this.learnedWeight += weight;
    this.unreviewedWeight += weight;
  }

  valuation(): Valuation {
    const mixIsDue = this.unreviewedWeight > Math.min(this.learnedWeight * REVIEW_FRACTION, MAX_UNREVIEWED);
    if (!mixIsDue && this.reviewedSupply === this.supply.version) return this.inForce;
    this.reviewedSupply = this.supply.version;
    if (mixIsDue) this.unreviewedWeight = 0;
    const mix = mixIsDue ? this.mix.shares() : this.mixInForce;
    const supply = this.supply.shares();
    const hasNewKind = [...supply.keys()].some((kind) => !this.supplyInForce.has(kind));
    if (
      hasNewKind ||
      moved(this.supplyInForce, supply) > DRIFT ||
      (mixIsDue && moved(this.mixInForce, mix) > DRIFT)
    ) {
      this.mixInForce = mix;
      this.supplyInForce = supply;
      this.inForce = new Valuation(mix, supply);
    }
    return this.inForce;
  }
}

/** The fraction of a whole that lies elsewhere than it did. */
function moved<Key>(before: ReadonlyMap<Key, number>, after: ReadonlyMap<Key, number>): number {
  let gained = 0;
  for (const [key, share] of after) gained += Math.max(0, share - (before.get(key) ?? 0));
  return gained;
}
