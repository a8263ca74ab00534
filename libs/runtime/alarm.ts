import type { Cancel, Clock } from './clock.js';

/** What a loop sleeps on between rounds, when others may need it sooner. */
export class Alarm {
  private dueAtMs = Infinity;
  private cancel: Cancel | undefined;
  private wake: (() => void) | undefined;

  constructor(private readonly clock: Clock) {}

  /** Sleeps this long, or less if it is or was asked to ring sooner. */
  sleep(longestMs: number): Promise<void> {
    const leftMs = Math.min(longestMs, this.dueAtMs - this.clock.elapsedMs());
    this.dueAtMs = Infinity;
    return new Promise((resolve) => {
      this.wake = resolve;
      this.ringWithin(leftMs);
    });
  }

  ringWithin(delayMs: number): void {
    const dueAtMs = this.clock.elapsedMs() + delayMs;
    if (dueAtMs >= this.dueAtMs) return;
    this.dueAtMs = dueAtMs;
    this.cancel?.();
    if (!this.wake) return;
    if (delayMs <= 0) this.ring();
    else this.cancel = this.clock.after(delayMs, () => this.ring());
  }

  private ring(): void {
    this.wake?.();
    this.wake = this.cancel = undefined;
    this.dueAtMs = Infinity;
  }
}
