import { isInUse } from './arrivals.js';
import { bestFit, compareFits, type Fit, mayFit } from './fit.js';
import type { RoomClass } from './room-classes.js';
import type { Shape } from './shape.js';
import type { Valuation } from './valuation.js';

export const SAMPLE_SIZE = 32;
/** A prime above any list's length, so that stepping by it visits every position once. */
const STRIDE = 15_485_863;

/**
 * Every fit, a sorted sample at a time. Half of a sample is the nodes that changed last, which keeps filling
 * what was begun; half is drawn from all over the list, starting from `turn`.
 */
export function* sampledFits(
  classes: readonly RoomClass[],
  shape: Shape,
  valuation: Valuation,
  turn: number,
): Generator<Fit, void, undefined> {
  const taken = new Set<RoomClass>();
  const walks = [
    (step: number): number => classes.length - 1 - step,
    (step: number): number => (((turn + step) % classes.length) * STRIDE) % classes.length,
  ].map((positionAt) => ({ positionAt, step: 0 }));
  while (walks.every(({ step }) => step < classes.length)) {
    const sample: Fit[] = [];
    for (const walk of walks) {
      const wanted = sample.length + SAMPLE_SIZE / walks.length;
      while (sample.length < wanted && walk.step < classes.length) {
        const roomClass = classes[walk.positionAt(walk.step++)];
        if (!roomClass || !mayFit(roomClass, shape) || !isInUse(roomClass) || taken.has(roomClass)) continue;
        const fit = bestFit(roomClass, shape, valuation);
        if (!fit) continue;
        taken.add(roomClass);
        sample.push(fit);
      }
      if (walk.step === classes.length) break;
    }
    yield* sample.sort(compareFits);
  }
}
