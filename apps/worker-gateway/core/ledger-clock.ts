import type { Clock } from '#runtime';

/**
 * What time it is by the clock that stamps the ledger, whose deadlines workers are told as time that is left.
 *
 * This machine's wall clock may be days off, which would put off a kill or take away a grace period. The latest
 * event's time will not do either, as the event may have come late. But it was stamped before it came, and after
 * the gateway last had the whole ledger. The wall clock is believed only between those two bounds.
 */
export class LedgerClock {
  /** What the ledger's clock is ahead of elapsed time. */
  private leastOffsetMs = -Infinity;
  private mostOffsetMs = Infinity;

  constructor(
    private readonly clock: Pick<Clock, 'now' | 'elapsedMs'>,
    private readonly currentAtMs: () => number | undefined,
  ) {}

  /** An event with this time has just come. */
  saw(timeMs: number): void {
    this.leastOffsetMs = timeMs - this.clock.elapsedMs();
    this.mostOffsetMs = timeMs - (this.currentAtMs() ?? -Infinity);
  }

  now(): number {
    const elapsedMs = this.clock.elapsedMs();
    return Math.max(
      elapsedMs + this.leastOffsetMs,
      Math.min(this.clock.now(), elapsedMs + this.mostOffsetMs),
    );
  }
}
