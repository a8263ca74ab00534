import type { Clock } from '#runtime';

/** Answers share the thread with placement, so costly ones may take this share of the time, on average over the window. */
const SHARE = 0.1;
const WINDOW_MS = 10_000;

export class TimeShare {
  /** When the time that was spent will have been paid off. */
  private paidAtMs = 0;

  constructor(private readonly clock: Clock) {}

  /** How much of the window's share is used up. Above 1, all of it. */
  get used(): number {
    return this.debtMs() / WINDOW_MS;
  }

  charge(spentMs: number): void {
    this.paidAtMs = this.clock.now() + this.debtMs() + spentMs / SHARE;
  }

  private debtMs(): number {
    // The wall clock may have been set back.
    return Math.min(Math.max(0, this.paidAtMs - this.clock.now()), 2 * WINDOW_MS);
  }
}
