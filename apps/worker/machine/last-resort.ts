import type { Stop, Terms } from '../core/index.js';
import type { StopCause } from './journal-format.js';
import type { Enforced } from './keeper/protocol.js';

const CHECK_MS = 1000;
const IN_CHARGE_CHECK_MS = 100;

export interface Target {
  uptimeMs(): number;
  /** Whether requests reach its keeper. */
  isReachable(): boolean;
  /** Signals every process, past the keeper. With a cause, the signal is meant to end the task. */
  signal(signal: NodeJS.Signals, cause?: StopCause): void;
}

/**
 * A copy of a task's deadlines, for a keeper that is stuck or that no request reaches. A keeper says what it
 * has enforced, and this steps in only for what it has not.
 */
export class LastResort {
  leaseEndsAtMs: number;
  timeoutMs: number | undefined;
  stop: Stop = { termAtMs: Infinity, killAtMs: Infinity };
  private enforced: Enforced = { paused: false, pausedMs: 0 };
  private launchedAtMs = Infinity;
  private retimedAtMs = -Infinity;
  private terminatedFor: StopCause | undefined;
  /** The pauses that were made here. */
  private pausedAtMs: number | undefined;
  private pausedMs = 0;
  private checkedAtMs = -Infinity;
  private timer: NodeJS.Timeout | undefined;

  constructor(
    private readonly target: Target,
    private readonly terms: Terms,
  ) {
    this.leaseEndsAtMs = terms.leaseEndsAtMs ?? -Infinity;
    this.timeoutMs = terms.timeoutMs;
  }

  watch(launchedAtMs: number): void {
    this.launchedAtMs = launchedAtMs;
    this.checkIn(this.target.isReachable() ? CHECK_MS : 0);
  }

  close(): void {
    clearTimeout(this.timer);
    this.timer = undefined;
  }

  heard(enforced: Enforced): void {
    // The journal may have missed a change.
    if (enforced.timeoutMs !== this.enforced.timeoutMs) this.retime(enforced.timeoutMs || undefined);
    this.enforced = enforced;
  }

  retime(timeoutMs: number | undefined): void {
    this.timeoutMs = timeoutMs;
    this.retimedAtMs = this.target.uptimeMs();
  }

  renew(leaseEndsAtMs: number): void {
    this.leaseEndsAtMs = Math.max(this.leaseEndsAtMs, leaseEndsAtMs);
  }

  bringForward({ warnAtMs = this.stop.warnAtMs, termAtMs, killAtMs }: Stop): void {
    const kill = Math.min(this.stop.killAtMs, killAtMs);
    this.stop = { warnAtMs, termAtMs: Math.min(this.stop.termAtMs, termAtMs, kill), killAtMs: kill };
    if (this.timer && !this.target.isReachable()) this.checkIn(0);
  }

  private checkIn(delayMs: number): void {
    clearTimeout(this.timer);
    this.timer = setTimeout(() => this.checkIn(this.check() ? IN_CHARGE_CHECK_MS : CHECK_MS), delayMs);
  }

  /** Returns whether it is in charge. */
  private check(): boolean {
    const { target, terms, enforced } = this;
    const isReachable = target.isReachable();
    const [previousMs, uptimeMs] = [this.checkedAtMs, target.uptimeMs()];
    this.checkedAtMs = uptimeMs;
    // A keeper has from one check to the next to act, and to be heard, also when the worker was frozen meanwhile.
    const nowMs = isReachable ? previousMs : uptimeMs;
    const isLapsed = Number.isFinite(this.leaseEndsAtMs) && nowMs >= this.leaseEndsAtMs;
    const isPaused = isLapsed || enforced.paused || this.pausedAtMs !== undefined;
    const pausedMs = Math.max(enforced.pausedMs, this.pausedMs);
    // A timeout that was lowered into the past leaves the whole grace period.
    const timeoutAtMs = Math.max(
      this.retimedAtMs,
      this.launchedAtMs + pausedMs + (this.timeoutMs ?? Infinity),
    );
    const cause =
      this.terminatedFor ??
      (nowMs >= this.stop.termAtMs ? 'STOPPED' : undefined) ??
      (!isPaused && nowMs >= timeoutAtMs ? 'TIMEOUT' : undefined);
    if (cause === 'TIMEOUT') this.stop.killAtMs = Math.min(this.stop.killAtMs, timeoutAtMs + terms.graceMs);
    if (nowMs >= this.stop.killAtMs) {
      // Again and again, since a process may fork between the listing and the signal.
      target.signal('SIGKILL', cause);
      return true;
    }
    if (isLapsed) {
      if (enforced.paused) return false;
      this.pausedAtMs ??= this.leaseEndsAtMs;
      target.signal('SIGSTOP');
      return true;
    }
    if (this.pausedAtMs !== undefined) {
      if (uptimeMs >= this.leaseEndsAtMs) return true;
      this.pausedMs += uptimeMs - this.pausedAtMs;
      this.pausedAtMs = undefined;
      if (!enforced.stoppedBySignal) target.signal('SIGCONT');
    }
    if (cause && !this.terminatedFor && !enforced.paused) {
      this.terminatedFor = cause;
      if (!enforced.stoppedFor) target.signal('SIGTERM', cause);
    }
    return !isReachable;
  }
}
