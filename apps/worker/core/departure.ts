import type { Cancel, Clock } from '#runtime';
import type { Attempts } from './attempts.js';
import type { Connection } from './connection.js';

const LONGEST_GRACE_MS = 10_000;
/** How long results may take to reach the ledger. After that they wait in the journal for the next start. */
const HANDOVER_MS = 30_000;
const HURRIED_HANDOVER_MS = 2000;

export type DepartureReason = 'shutdown' | 'preemption';

/** A worker's draining of itself. It keeps the deadline by itself, since the cluster may be out of reach. */
export class Departure {
  private reason: DepartureReason | undefined;
  private deadlineAtMs = Infinity;
  private readonly timers: Cancel[] = [];
  private handingOver = false;

  constructor(
    private readonly clock: Clock,
    private readonly connection: Connection,
    private readonly attempts: Attempts,
    private readonly leave: () => void,
  ) {}

  /** A later call can only bring the deadline forward. */
  begin(reason: DepartureReason, deadlineMs?: number, graceMs?: number): void {
    this.attempts.shuttingDown = true;
    if (this.reason !== 'preemption') this.reason = reason;
    if (deadlineMs !== undefined && this.clock.elapsedMs() + deadlineMs < this.deadlineAtMs) {
      this.deadlineAtMs = this.clock.elapsedMs() + deadlineMs;
      const grace = graceMs ?? Math.min(LONGEST_GRACE_MS, deadlineMs / 2);
      this.timers.push(
        this.clock.after(deadlineMs - grace, () => this.attempts.all().forEach((each) => each.stop(grace))),
        this.clock.after(deadlineMs + HURRIED_HANDOVER_MS, this.leave),
      );
    }
    this.announce();
    this.check();
  }

  announce(): void {
    if (!this.reason) return;
    const leftMs = Math.max(0, Math.ceil(this.deadlineAtMs - this.clock.elapsedMs()));
    this.connection.send({
      type: 'drain',
      reason: this.reason,
      ...(leftMs < Infinity && { deadlineMs: leftMs }),
    });
  }

  check(): void {
    if (!this.reason) return;
    const left = this.attempts.all();
    if (left.length === 0) this.timers.push(this.clock.after(0, () => this.leaveIfEmpty()));
    if (this.handingOver || left.some(({ state }) => state === 'running' || state === 'admitted')) return;
    this.handingOver = true;
    this.timers.push(this.clock.after(HANDOVER_MS, this.leave));
  }

  stop(): void {
    this.reason = undefined;
    for (const cancel of this.timers) cancel();
  }

  /** The message that emptied the worker may also have brought attempts, whose declines must go out first. */
  private leaveIfEmpty(): void {
    if (this.attempts.all().length === 0) this.leave();
  }
}
