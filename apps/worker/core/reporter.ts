import { KEEPALIVE_MS, type AttemptReport, type WorkerView } from '#contracts';
import type { Cancel, Clock } from '#runtime';
import type { Connection } from './connection.js';

const REPORTS_PER_FRAME = 500;
/** A task that ends within this time costs the ledger one report, not two. */
const STARTED_DELAY_MS = 25;
/** The ends of a queue's tasks within this time share a commit. */
const UNHURRIED_MS = 50;
const VIEW_DELAY_MS = 100;
const BUSY_CHECK_MS = 1000;
const MEANINGFUL_BYTES = 32 * 2 ** 20;
const MEANINGFUL_SHARE = 0.05;

type Load = Omit<WorkerView, 'version'>;

function differs(sent: Load, now: Load): boolean {
  if (sent.holding !== now.holding) return true;
  const [before, after] = [sent.freeBytes ?? 0, now.freeBytes ?? 0];
  return Math.abs(after - before) > Math.max(MEANINGFUL_BYTES, before * MEANINGFUL_SHARE);
}

/**
 * Gathers the latest report of each attempt into few messages, and sends a view when one is worth sending.
 * An idle worker sets no timer here.
 */
export class Reporter {
  private readonly unsent = new Map<string, AttemptReport>();
  private cancelUrgentFlush: Cancel | undefined;
  private cancelUnhurriedFlush: Cancel | undefined;
  private view: WorkerView = { version: 0, holding: 0 };
  private nextCheck: { atMs: number; cancel: Cancel } | undefined;
  /** A decline pauses the node until the next view. */
  private declinedSinceView = false;
  private declines = 0;

  constructor(
    private readonly clock: Clock,
    private readonly connection: Connection,
    private readonly readLoad: () => Load,
    private readonly uptimeMs: () => number,
  ) {}

  report(report: AttemptReport, hurry: boolean): void {
    this.queue(report, hurry);
    if (report.kind !== 'declined' || this.declinedSinceView) return;
    // The view that lifts the pause comes ever later while nothing but declines happen.
    this.checkWithin(Math.min(VIEW_DELAY_MS * 2 ** this.declines, KEEPALIVE_MS));
    this.declines++;
    this.declinedSinceView = true;
  }

  /** On a new connection, which knows nothing of what was sent before. */
  resume(latest: AttemptReport[]): void {
    for (const report of latest) this.queue(report);
    this.view = { version: 0, holding: 0 };
    this.sendView();
  }

  sendView(load = this.readLoad()): void {
    // A view counts as newer than the declines that were sent before it.
    this.flush('urgent');
    this.declinedSinceView = false;
    this.view = { version: this.view.version + 1, ...load };
    this.connection.send({ type: 'view', ...this.view, sentAtMs: this.uptimeMs() });
    if (load.holding > 0) this.checkWithin(BUSY_CHECK_MS);
  }

  /** An attempt came or went. */
  holdingChanged(): void {
    this.declines = 0;
    this.checkWithin(VIEW_DELAY_MS);
  }

  stop(): void {
    this.flush('urgent');
    this.nextCheck?.cancel();
  }

  private queue(report: AttemptReport, hurry = true): void {
    this.unsent.set(report.attempt, report);
    if (hurry && report.kind !== 'started')
      this.cancelUrgentFlush ??= this.clock.after(0, () => this.flush('urgent'));
    else
      this.cancelUnhurriedFlush ??= this.clock.after(
        report.kind === 'started' ? STARTED_DELAY_MS : UNHURRIED_MS,
        () => this.flush('all'),
      );
  }

  private flush(which: 'urgent' | 'all'): void {
    this.cancelUrgentFlush?.();
    this.cancelUrgentFlush = undefined;
    if (which === 'all') this.cancelUnhurriedFlush = undefined;
    const due = [...this.unsent.values()].filter(({ kind }) => which === 'all' || kind !== 'started');
    for (const { attempt } of due) this.unsent.delete(attempt);
    while (due.length > 0)
      this.connection.send({ type: 'reports', reports: due.splice(0, REPORTS_PER_FRAME) });
  }

  private checkWithin(delayMs: number): void {
    const atMs = this.clock.elapsedMs() + delayMs;
    if (this.nextCheck && this.nextCheck.atMs <= atMs) return;
    this.nextCheck?.cancel();
    this.nextCheck = { atMs, cancel: this.clock.after(delayMs, () => this.check()) };
  }

  private check(): void {
    this.nextCheck = undefined;
    const load = this.readLoad();
    if (this.declinedSinceView || differs(this.view, load)) this.sendView(load);
    else if (load.holding > 0) this.checkWithin(BUSY_CHECK_MS);
  }
}
