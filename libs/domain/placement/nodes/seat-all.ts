import { type Bundles, solve } from '../solver/solve.js';
import type { Failure, Trial } from '../solver/trial.js';
import type { Spot } from './vacancy.js';

/** A spot for each demand, in their order, or for none. The spots stay taken in the trial. */
export function seatAll(
  trial: Trial & { readonly spots: readonly Spot[] },
  bundles: Bundles,
): Spot[] | Failure {
  const from = trial.spots.length;
  const solution = solve(trial, bundles);
  if (typeof solution === 'string') return solution;
  const spots = new Array<Spot>(solution.length);
  for (const [at, { bundle, node }] of solution.entries())
    spots[bundle] = trial.spots[from + at] ?? { node, gpus: [] };
  return spots;
}
