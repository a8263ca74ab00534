import { InvalidArgumentError } from 'commander';
import { durationMs } from '#contracts';

export interface Moment {
  position?: number;
  atMs?: number;
}

const TIME = /^(\d{4}-\d\d-\d\d)(?:[T ](\d\d:\d\d(?::\d\d(?:\.\d+)?)?))? ?(Z|UTC|[+-]\d\d:?\d\d)?$/i;
const EXAMPLES = '2026-03-01, 2026-03-01T14:30:00Z or "2h ago"';

/** A time without a zone is UTC, as the ledger's are, so that an audit reads the same everywhere. */
export function readTime(typed: string): number | undefined {
  if (typed === 'now') return Date.now();
  const agoMs = / ago$/.test(typed) ? durationMs.safeParse(typed.slice(0, -4)).data : undefined;
  if (agoMs !== undefined) return Date.now() - agoMs;
  const [, day = '', clock = '00:00', zone = 'Z'] = TIME.exec(typed) ?? [];
  const atMs = Date.parse(`${day}T${clock}${/^[zu]/i.test(zone) ? 'Z' : zone}`);
  // Date.parse rolls the 30th of February over into March.
  return Number.isNaN(atMs) || !new Date(day).toISOString().startsWith(day) ? undefined : atMs;
}

export function timeFlag(typed: string): number {
  const atMs = readTime(typed.trim());
  if (atMs === undefined) throw new InvalidArgumentError(`Expected a time such as ${EXAMPLES}.`);
  return atMs;
}

export function momentFlag(typed: string): Moment {
  if (/^\d{1,15}$/.test(typed)) return { position: Number(typed) };
  const atMs = readTime(typed.trim());
  if (atMs === undefined)
    throw new InvalidArgumentError(`Expected a position, or a time such as ${EXAMPLES}.`);
  return { atMs };
}
