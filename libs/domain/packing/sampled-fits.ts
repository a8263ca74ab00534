import { isInUse } from './arrivals.js';
import { bestFit, compareFits, type Fit, mayFit } from './fit.js';
import type { RoomClass } from './room-classes.js';
import type { Shape } from './shape.js';
import type { Valuation } from './valuation.js';

export const SAMPLE_SIZE = 32;
/** How many of the newest classes count as recently changed. */
const RECENT = 128;
/** A prime above any list's length, so that stepping by it visits every position once. */
const STRIDE = 15_485_863;

/**
 * Every fit, a sorted sample at a time. Up to half of the first is nodes that changed last, which keeps
 * filling what was begun; the rest is drawn from all over the list, starting from `turn`.
 */
export function* sampledFits(
  classes: readonly RoomClass[],
  shape: Shape,
  valuation: Valuation,
  turn: number,
): Generator<Fit, void, undefined> {
  const { length } = classes;
  const taken = new Set<RoomClass>();
  const sample: Fit[] = [];
  const consider = (roomClass: RoomClass | undefined): void => {
    if (!roomClass || !mayFit(roomClass, shape) || !isInUse(roomClass) || taken.has(roomClass)) return;
    taken.add(roomClass);
    const fit = bestFit(roomClass, shape, valuation);
    if (fit) sample.push(fit);
  };
  for (let age = 1; age <= Math.min(length, RECENT) && sample.length < SAMPLE_SIZE / 2; age++) {
    consider(classes[length - age]);
  }
  // `| 0` keeps the walk in integer arithmetic.
  const stride = (STRIDE % length) | 0;
  let position = (((turn % length) * stride) % length) | 0;
  for (let step = 0; step < length; step++) {
    consider(classes[position]);
    position = (position + stride) % length;
    if (sample.length >= SAMPLE_SIZE) yield* sample.splice(0).sort(compareFits);
  }
  yield* sample.sort(compareFits);
}
