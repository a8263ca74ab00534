/** The first reservation of a task that had none. */
const FIRST_RUNG_BYTES = 128 * 2 ** 20;

export interface Overrun {
  reservedBytes: number;
  peakBytes: number;
  ceilingBytes: number;
}

/** The reservation to try after a kill for memory, or nothing at the ceiling. Rungs under the peak are skipped. */
export function escalate(
  { reservedBytes, peakBytes, ceilingBytes }: Overrun,
  ladderBytes: readonly number[],
): number | undefined {
  if (reservedBytes >= ceilingBytes) return undefined;
  let next = reservedBytes;
  do next = ladderBytes.find((rung) => rung > next) ?? (next * 2 || FIRST_RUNG_BYTES);
  while (next < peakBytes);
  return Math.min(next, ceilingBytes);
}
