import type { LineReport } from '#contracts';

const MINUTE_MS = 60_000;
/** A timeline is one of these long, or a number of days, so that it stands still and its quarters are round. */
const LENGTHS_MS = [2, 4, 8, 20, 40, 60, 120, 240, 480, 720, 1440, 2880].map(
  (minutes) => minutes * MINUTE_MS,
);
const FOUR_DAYS_MS = 4 * 1440 * MINUTE_MS;
/** Maintenance that is further off than this many times the reservations would squeeze them out of sight. */
const STRETCH = 4;

/** How far ahead a timeline must reach to show these times, with some room behind the last. */
export function horizonOf(timesMs: (number | undefined)[], nowMs: number): number {
  const neededMs = 1.1 * Math.max(0, ...timesMs.map((atMs = nowMs) => atMs - nowMs));
  return (
    LENGTHS_MS.find((lengthMs) => lengthMs >= neededMs) ?? FOUR_DAYS_MS * Math.ceil(neededMs / FOUR_DAYS_MS)
  );
}

export function reservedHorizonOf(
  { reservations, maintenance }: Pick<LineReport, 'reservations' | 'maintenance'>,
  nowMs: number,
): number {
  const reserved = reservations.flatMap(({ fromMs, untilMs }) => [fromMs, untilMs]);
  const furthestMs = reserved.length > 0 ? nowMs + STRETCH * horizonOf(reserved, nowMs) : Infinity;
  return horizonOf(
    [...reserved, ...maintenance.map(({ fromMs }) => fromMs).filter((atMs) => atMs <= furthestMs)],
    nowMs,
  );
}
