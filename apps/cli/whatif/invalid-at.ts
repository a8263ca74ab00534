import { type BerthError, invalid } from '#contracts';

/** For bad input. `place` is a flag, a file or a column. */
export function invalidAt(place: string, cause: string): BerthError {
  return invalid(`${place}: ${cause}`);
}
