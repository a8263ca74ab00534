import type { GpuType } from './equivalence-classes.js';
import { Scorer } from './scorer.js';
import { type Shape, shapeKey } from './shape.js';

/** Past this many shapes the lighter half is forgotten. */
const MAX_SHAPES = 1024;
/** Past this total every weight is halved, so that old submissions fade. */
const MAX_WEIGHT = 16_384;
/** The workload is compared with the scorer's each time this fraction of all it has learned is new. */
const REVIEW_FRACTION = 1 / 8;
const MAX_UNREVIEWED_WEIGHT = 1024;
/** The fraction of the workload, or of the cluster's GPUs, that must have changed for a new scorer. */
const MAX_DRIFT = 0.05;

/** The target workload: the GPU shapes submitted so far, weighted by how often, in bounded memory. */
export class Workload {
  private entries = new Map<string, { readonly shape: Shape; weight: number }>();
  private weight = 0;
  private learnedWeight = 0;
  private unreviewedWeight = 0;
  private current = new Scorer(new Map(), new Map());

  learn(shape: Shape, count: number): void {
    // Work without GPUs can use none wherever it goes, so it does not make a GPU more usable.
    if (!shape.gpu || count <= 0) return;
    // The root keeps one huge array from outweighing everything else.
    const weight = Math.sqrt(count);
    const key = shapeKey(shape);
    const entry = this.entries.get(key) ?? { shape, weight: 0 };
    this.entries.set(key, entry);
    entry.weight += weight;
    this.weight += weight;
    this.learnedWeight += weight;
    this.unreviewedWeight += weight;
    if (this.entries.size > MAX_SHAPES) {
      // Among equals the newer stay.
      const kept = [...this.entries].sort(([, a], [, b]) => a.weight - b.weight).slice(-MAX_SHAPES / 2);
      this.entries = new Map(kept);
      this.weight = kept.reduce((sum, [, it]) => sum + it.weight, 0);
    }
    if (this.weight > MAX_WEIGHT) {
      for (const it of this.entries.values()) it.weight /= 2;
      this.weight /= 2;
    }
  }

  /** A new scorer voids every score, so the last one is kept until the workload or the GPUs have drifted. */
  scorer(types: readonly GpuType[]): Scorer {
    const { current } = this;
    let { workload } = current;
    if (this.unreviewedWeight > Math.min(this.learnedWeight * REVIEW_FRACTION, MAX_UNREVIEWED_WEIGHT)) {
      this.unreviewedWeight = 0;
      workload = new Map(
        [...this.entries.values()].map(({ shape, weight }) => [shape, weight / this.weight]),
      );
    }
    const gpus = types.reduce((sum, { count }) => sum + count, 0);
    const gpuTypes = types.map((type): [GpuType, number] => [type, type.count / gpus]);
    const hasNewType = types.some((type) => !current.gpuTypes.has(type));
    if (hasNewType || hasDrifted(current.gpuTypes, gpuTypes) || hasDrifted(current.workload, workload))
      this.current = new Scorer(workload, new Map(gpuTypes));
    return this.current;
  }
}

/** Compares two sets of fractions of a whole. */
function hasDrifted<Key>(before: ReadonlyMap<Key, number>, after: Iterable<[Key, number]>): boolean {
  if (before === after) return false;
  let gained = 0;
  for (const [key, fraction] of after) gained += Math.max(0, fraction - (before.get(key) ?? 0));
  return gained > MAX_DRIFT;
}
