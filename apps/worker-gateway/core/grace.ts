import type { LedgerProgress } from '#runtime';

/** The follower asks gcs for the head every second. */
const CONTACT_MS = 3000;

/**
 * Since when this gateway has been in a position to observe silence. A takeover, an outage of the bus or of gcs,
 * or a stall of this process starts that time again.
 */
export class Grace {
  sinceMs = 0;
  /** How long gcs has been out of reach while this process ran. */
  isolatedMs = 0;
  epoch: number | undefined;
  private checkedAtMs: number | undefined;

  constructor(private readonly stallMs: number) {}

  check(nowMs: number, contact: LedgerProgress['contact']): void {
    const gapMs = nowMs - (this.checkedAtMs ?? -Infinity);
    const stalled = gapMs > this.stallMs;
    const inTouch = contact !== undefined && nowMs - contact.atMs <= CONTACT_MS;
    if (stalled || !inTouch || contact.epoch !== this.epoch) this.sinceMs = nowMs;
    this.isolatedMs = inTouch || stalled ? 0 : this.isolatedMs + gapMs;
    this.epoch = contact?.epoch;
    this.checkedAtMs = nowMs;
  }
}
