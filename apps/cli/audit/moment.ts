import { InvalidArgumentError } from 'commander';
import { readTime, TIME_EXAMPLES } from '../time-flags.js';

export interface Moment {
  position?: number;
  atMs?: number;
}

export function momentFlag(typed: string): Moment {
  if (/^\d{1,15}$/.test(typed)) return { position: Number(typed) };
  const atMs = readTime(typed.trim());
  if (atMs === undefined)
    throw new InvalidArgumentError(`Expected a position, or a time such as ${TIME_EXAMPLES}.`);
  return { atMs };
}
