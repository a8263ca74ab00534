import { KEEPALIVE_MS, type WorkerView } from '#contracts';
import type { Cancel, Clock } from '#runtime';

const SETTLE_MS = 100;
const WATCH_MS = 1000;
const MEANINGFUL_BYTES = 32 * 2 ** 20;
const MEANINGFUL_SHARE = 0.05;

type Figures = Omit<WorkerView, 'version'>;

function differ(sent: Figures, now: Figures): boolean {
  if (sent.holding !== now.holding) return true;
  const [before, after] = [sent.freeBytes ?? 0, now.freeBytes ?? 0];
  return Math.abs(after - before) > Math.max(MEANINGFUL_BYTES, before * MEANINGFUL_SHARE);
}

/** Decides when a view is worth sending. An idle worker sets no timer here. */
export class Views {
  private sent: WorkerView = { version: 0, holding: 0 };
  private next: { atMs: number; cancel: Cancel } | undefined;
  private owed = false;
  private declines = 0;

  constructor(
    private readonly clock: Clock,
    private readonly read: () => Figures,
    private readonly publish: (view: WorkerView) => void,
  ) {}

  /** For a new connection. */
  restart(): void {
    this.sent = { version: 0, holding: 0 };
    this.send();
  }

  send(figures = this.read()): void {
    this.owed = false;
    this.sent = { version: this.sent.version + 1, ...figures };
    this.publish(this.sent);
    if (figures.holding > 0) this.checkIn(WATCH_MS);
  }

  /** An attempt came or went. */
  changed(): void {
    this.declines = 0;
    this.checkIn(SETTLE_MS);
  }

  /** The next view lifts the pause, so it comes ever later while nothing but declines happen. */
  declined(): void {
    if (!this.owed) this.checkIn(Math.min(SETTLE_MS * 2 ** this.declines++, KEEPALIVE_MS));
    this.owed = true;
  }

  stop(): void {
    this.next?.cancel();
    this.next = undefined;
  }

  private checkIn(delayMs: number): void {
    const atMs = this.clock.elapsedMs() + delayMs;
    if (this.next && this.next.atMs <= atMs) return;
    this.stop();
    this.next = { atMs, cancel: this.clock.after(delayMs, () => this.check()) };
  }

  private check(): void {
    this.next = undefined;
    const figures = this.read();
    if (this.owed || differ(this.sent, figures)) this.send(figures);
    else if (figures.holding > 0) this.checkIn(WATCH_MS);
  }
}
