import type { LedgerEvent } from '#contracts';
import { IndexRanges, timeOf } from '../cluster/index.js';

/** From when each task of one job could start, as far as its dependencies and its hold go. */
export class Eligibility {
  private releasedMs: number | undefined;
  private unblockedMs: number | undefined;
  /** Of tasks that were unblocked ahead of the rest. */
  private early: Map<number, number> | undefined;

  constructor(submitMs: number, isBlocked: boolean) {
    this.releasedMs = submitMs;
    this.unblockedMs = isBlocked ? undefined : submitMs;
  }

  /** Takes any event about the job. */
  see(event: LedgerEvent): void {
    if (event.type === 'job.held') this.releasedMs = undefined;
    if (event.type === 'job.released') this.releasedMs = timeOf(event);
    if (event.type !== 'job.unblocked') return;
    if (event.data.tasks === undefined) this.unblockedMs = timeOf(event);
    for (const task of IndexRanges.parse(event.data.tasks))
      (this.early ??= new Map()).set(task, timeOf(event));
  }

  /** Undefined while it cannot. */
  of(task: number): number | undefined {
    const unblockedMs = this.early?.get(task) ?? this.unblockedMs;
    return unblockedMs === undefined || this.releasedMs === undefined
      ? undefined
      : Math.max(unblockedMs, this.releasedMs);
  }
}
