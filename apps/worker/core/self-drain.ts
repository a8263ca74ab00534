import type { Cancel, Clock } from '#runtime';
import type { Connection } from './connection.js';
import type { Machine } from './ports.js';
import type { Reconciler } from './reconciler.js';

const LONGEST_GRACE_MS = 10_000;
/** How long delivery may make no progress. After that, what is left waits in the folder for the next start. */
const PATIENCE_MS = 30_000;
const PATIENCE_AFTER_DEADLINE_MS = 2000;
/** The part of a preemption's notice that is kept for storing results, since the machine will not wait. */
const RESULTS_SHARE = 1 / 4;

export type SelfDrainReason = 'shutdown' | 'preemption';

/** A worker's draining of itself. The machine keeps the deadline, since the cluster may be out of reach. */
export class SelfDrain {
  private reason: SelfDrainReason | undefined;
  private deadlineAtMs = Infinity;
  private readonly timers: Cancel[] = [];
  private delivering = false;
  private progressedAtMs = -Infinity;

  constructor(
    private readonly clock: Clock,
    private readonly machine: Machine,
    private readonly connection: Connection,
    private readonly reconciler: Reconciler,
    private readonly leave: () => void,
  ) {}

  get isPreempted(): boolean {
    return this.reason === 'preemption';
  }

  /** A later call can only bring the deadline forward. */
  begin(reason: SelfDrainReason, deadlineMs?: number, graceMs?: number): void {
    this.reconciler.shutDown();
    if (this.reason !== 'preemption') this.reason = reason;
    if (deadlineMs !== undefined && this.clock.elapsedMs() + deadlineMs < this.deadlineAtMs) {
      this.deadlineAtMs = this.clock.elapsedMs() + deadlineMs;
      const grace = graceMs ?? Math.min(LONGEST_GRACE_MS, deadlineMs / 2);
      const killAtMs = this.machine.uptimeMs() + deadlineMs;
      const resultsMs = reason === 'preemption' ? Math.floor(deadlineMs * RESULTS_SHARE) : 0;
      for (const attempt of this.reconciler.all())
        attempt.stopBy(killAtMs - (attempt.keepsResults ? resultsMs : 0), grace);
      this.timers.push(
        this.clock.after(deadlineMs - grace, () => this.endUnstarted()),
        this.clock.after(deadlineMs, () => this.leaveOnceStalled(PATIENCE_AFTER_DEADLINE_MS)),
      );
    }
    this.announce();
    this.check();
  }

  /** Stops every task, and leaves soon after whatever is still on its way. */
  hurry(graceMs: number): void {
    this.timers.push(this.clock.after(graceMs + PATIENCE_AFTER_DEADLINE_MS, this.leave));
    this.begin('shutdown', graceMs, graceMs);
  }

  /** Output or results have moved. */
  progressed(): void {
    this.progressedAtMs = this.clock.elapsedMs();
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
    this.leaveOnceStalled(PATIENCE_MS);
  }

  stop(): void {
    this.reason = undefined;
    for (const cancel of this.timers) cancel();
  }

  private leaveOnceStalled(patienceMs: number, waitMs = patienceMs): void {
    const check = (): void => {
      const leftMs = this.progressedAtMs + patienceMs - this.clock.elapsedMs();
      if (leftMs >= 1) this.leaveOnceStalled(patienceMs, leftMs);
      else this.leave();
    };
    this.timers.push(this.clock.after(waitMs, check));
  }

  private endUnstarted(): void {
    for (const attempt of this.reconciler.all()) if (attempt.state === 'admitted') attempt.end('STOPPED');
  }

  /** The message that emptied the worker may also have brought attempts, whose declines must go out first. */
  private leaveIfEmpty(): void {
    if (this.reconciler.all().length === 0) this.leave();
  }
}
