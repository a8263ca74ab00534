import { createHash } from 'node:crypto';

/** Whole numbers below a bound, the same ones for the same seed. */
export function seededRandom(seed: number): (bound: number) => number {
  let draws = 0;
  return (bound) => createHash('sha256').update(`${seed} ${draws++}`).digest().readUIntBE(0, 6) % bound;
}
