import type { AttemptReport } from '#contracts';
import type { Cancel, Clock } from '#runtime';
import type { Connection } from './connection.js';

const BATCH = 500;
/** A task that ends within this time costs the ledger one report, not two. */
const STARTED_DELAY_MS = 25;

/** Gathers the latest report of each attempt into few messages. */
export class Reports {
  private readonly waiting = new Map<string, AttemptReport>();
  private cancelSoon: Cancel | undefined;
  private cancelLater: Cancel | undefined;

  constructor(
    private readonly clock: Clock,
    private readonly connection: Connection,
  ) {}

  add(report: AttemptReport): void {
    this.waiting.set(report.attempt, report);
    if (report.kind !== 'started') this.cancelSoon ??= this.clock.after(0, () => this.flush());
    else
      this.cancelLater ??= this.clock.after(STARTED_DELAY_MS, () => {
        this.cancelLater = undefined;
        this.flush(true);
      });
  }

  /** Sends what cannot wait. */
  flush(startedToo = false): void {
    this.cancelSoon?.();
    this.cancelSoon = undefined;
    const due = [...this.waiting.values()].filter(({ kind }) => startedToo || kind !== 'started');
    for (const { attempt } of due) this.waiting.delete(attempt);
    for (let from = 0; from < due.length; from += BATCH)
      this.connection.send({ type: 'reports', reports: due.slice(from, from + BATCH) });
  }
}
