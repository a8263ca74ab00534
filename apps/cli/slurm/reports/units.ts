// Times and sizes as Slurm prints them.

const two = (number: number): string => String(number).padStart(2, '0');

/** `1-02:03:04` and `02:03:04`, or if it is to be short `2:03:04` and `3:04`. */
export function formatSpan(spanMs: number, isShort = false): string {
  const seconds = Math.max(0, Math.floor(spanMs / 1000));
  const minutes = Math.floor(seconds / 60);
  const hours = Math.floor(minutes / 60);
  if (isShort && hours === 0) return `${minutes}:${two(seconds % 60)}`;
  const start = hours >= 24 ? `${Math.floor(hours / 24)}-${two(hours % 24)}` : isShort ? hours : two(hours);
  return `${start}:${two(minutes % 60)}:${two(seconds % 60)}`;
}

/** In local time. */
export function formatMoment(atMs: number | undefined, unknown = 'Unknown'): string {
  if (atMs === undefined) return unknown;
  return new Date(atMs - new Date(atMs).getTimezoneOffset() * 60_000).toISOString().slice(0, 19);
}

/** In `unit`, or else in the largest that leaves it whole. */
export function formatSize(bytes: number, unit?: string): string {
  const units = [...'KMGTP'];
  const power = unit
    ? units.indexOf(unit.toUpperCase())
    : Math.max(
        0,
        units.findLastIndex((_, at) => bytes % 1024 ** (at + 1) === 0),
      );
  const amount = bytes / 1024 ** (power + 1);
  return bytes === 0 ? '0' : `${Number.isInteger(amount) ? amount : amount.toFixed(2)}${units[power]}`;
}
