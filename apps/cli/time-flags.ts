import { InvalidArgumentError } from 'commander';
import { durationMs, formatDuration, MAX_DURATION_MS } from '#contracts';

const TIME = /^(\d{4}-\d\d-\d\d)(?:[T ](\d\d:\d\d(?::\d\d(?:\.\d+)?)?))? ?(Z|UTC|[+-]\d\d:?\d\d)?$/i;
export const TIME_EXAMPLES = '2026-03-01, 2026-03-01T14:30:00Z or "2h ago"';
const FUTURE_EXAMPLES = '18:00, +2h, "2027-03-01 18:00" or 2027-03-01T17:00Z';
const DAY_MS = 86_400_000;

/** Unless it is `local`, a time without a zone is UTC, as the ledger's are, so that an audit reads the same everywhere. */
export function readTime(typed: string, { local = false } = {}): number | undefined {
  if (typed === 'now') return Date.now();
  const agoMs = / ago$/.test(typed) ? durationMs.safeParse(typed.slice(0, -4)).data : undefined;
  if (agoMs !== undefined) return Date.now() - agoMs;
  const [, day = '', clock = '00:00', zone = local ? '' : 'Z'] = TIME.exec(typed) ?? [];
  const atMs = Date.parse(`${day}T${clock}${/^[zu]/i.test(zone) ? 'Z' : zone}`);
  // Date.parse rolls the 30th of February over into March.
  return Number.isNaN(atMs) || !new Date(day).toISOString().startsWith(day) ? undefined : atMs;
}

export function timeFlag(typed: string): number {
  const atMs = readTime(typed.trim());
  if (atMs === undefined) throw new InvalidArgumentError(`Expected a time such as ${TIME_EXAMPLES}.`);
  return atMs;
}

/** The next time that a clock shows this: here, or in the zone that follows it. */
function readClockTime(typed: string): number | undefined {
  const clock = typed.replace(/^\d:/, '0$&');
  const nowMs = Date.now();
  // In some zone it is yesterday still, or tomorrow already.
  return [-1, 0, 1, 2]
    .map((days) => new Date(nowMs + days * DAY_MS).toISOString().slice(0, 10))
    .map((day) => readTime(`${day}T${clock}`, { local: true }))
    .find((atMs) => atMs !== undefined && atMs > nowMs);
}

/** People plan by the clock on their wall, so here a time without a zone is local. */
export function futureTimeFlag(untrimmed: string): number {
  const typed = untrimmed.trim();
  const nowMs = Date.now();
  // A bare number could be an hour of the day as well as seconds.
  const inMs = /[a-z]$/i.test(typed) ? durationMs.safeParse(typed.replace(/^(\+|in )/, '')).data : undefined;
  const atMs = inMs === undefined ? (readTime(typed, { local: true }) ?? readClockTime(typed)) : nowMs + inMs;
  if (atMs === undefined) throw new InvalidArgumentError(`Expected a time such as ${FUTURE_EXAMPLES}.`);
  if (atMs < nowMs)
    throw new InvalidArgumentError(`That is in the past, by ${formatDuration(nowMs - atMs)}.`);
  if (atMs - nowMs > MAX_DURATION_MS)
    throw new InvalidArgumentError(`That is more than ${formatDuration(MAX_DURATION_MS)} ahead.`);
  return atMs;
}
