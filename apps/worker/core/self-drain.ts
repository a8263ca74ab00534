import type { Cancel, Clock } from '#runtime';
import type { Connection } from './connection.js';
import type { Machine } from './ports.js';
import type { Reconciler } from './reconciler.js';

const LONGEST_GRACE_MS = 10_000;
/** How long results may take to reach the ledger. After that they wait in the journal for the next start. */
const DELIVERY_MS = 30_000;
const DELIVERY_AFTER_DEADLINE_MS = 2000;

export type SelfDrainReason = 'shutdown' | 'preemption';

/** A worker's draining of itself. The machine keeps the deadline, since the cluster may be out of reach. */
export class SelfDrain {
  private reason: SelfDrainReason | undefined;
  private deadlineAtMs = Infinity;
  private readonly timers: Cancel[] = [];
  private delivering = false;

  constructor(
    private readonly clock: Clock,
    private readonly machine: Machine,
    private readonly connection: Connection,
    private readonly reconciler: Reconciler,
    private readonly leave: () => void,
  ) {}

  /** A later call can only bring the deadline forward. */
  begin(reason: SelfDrainReason, deadlineMs?: number, graceMs?: number): void {
    this.reconciler.shuttingDown = true;
    if (this.reason !== 'preemption') this.reason = reason;
    if (deadlineMs !== undefined && this.clock.elapsedMs() + deadlineMs < this.deadlineAtMs) {
      this.deadlineAtMs = this.clock.elapsedMs() + deadlineMs;
      const grace = graceMs ?? Math.min(LONGEST_GRACE_MS, deadlineMs / 2);
      const killAtMs = this.machine.uptimeMs() + deadlineMs;
      for (const attempt of this.reconciler.all()) attempt.stopBy(killAtMs, grace);
      this.timers.push(
        this.clock.after(deadlineMs - grace, () => this.endUnstarted()),
        this.clock.after(deadlineMs + DELIVERY_AFTER_DEADLINE_MS, this.leave),
      );
    }
    this.announce();
    this.check();
  }

  announce(): void {
    if (!this.reason) return;
    const leftMs = Math.max(0, Math.ceil(this.deadlineAtMs - this.clock.elapsedMs()));
    const deadlineMs = Number.isFinite(leftMs) ? leftMs : undefined;
    this.connection.send({ type: 'drain', reason: this.reason, deadlineMs });
  }

  check(): void {
    if (!this.reason) return;
    const left = this.reconciler.all();
    if (left.length === 0) this.timers.push(this.clock.after(0, () => this.leaveIfEmpty()));
    if (this.delivering || left.some(({ isActive }) => isActive)) return;
    this.delivering = true;
    this.timers.push(this.clock.after(DELIVERY_MS, this.leave));
  }

  stop(): void {
    this.reason = undefined;
    for (const cancel of this.timers) cancel();
  }

  private endUnstarted(): void {
    for (const attempt of this.reconciler.all()) if (attempt.state === 'admitted') attempt.end('STOPPED');
  }

  /** The message that emptied the worker may also have brought attempts, whose declines must go out first. */
  private leaveIfEmpty(): void {
    if (this.reconciler.all().length === 0) this.leave();
  }
}
