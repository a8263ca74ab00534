import { BerthError, counted } from '#contracts';
import type { Clock } from '#runtime';

/** Counts each caller's requests in the current second. */
export class RateLimiter {
  private readonly counts = new Map<string, number>();
  private sinceMs = -Infinity;

  constructor(
    private readonly clock: Clock,
    private readonly perSecond = 10_000,
  ) {}

  charge(caller: string): void {
    const nowMs = this.clock.elapsedMs();
    if (nowMs - this.sinceMs >= 1000) {
      this.counts.clear();
      this.sinceMs = nowMs;
    }
    const count = (this.counts.get(caller) ?? 0) + 1;
    this.counts.set(caller, count);
    if (count > this.perSecond)
      throw new BerthError(
        'busy',
        `this token is over its ${counted(this.perSecond, 'request')} a second; retry soon`,
      );
  }
}
