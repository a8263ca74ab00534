import {
  type Attempt,
  type Cluster,
  isRule,
  type Job,
  needOfPending,
  PreemptionRules,
  runMsOf,
  victimOfAttempt,
} from '../../cluster/index.js';
import { type Entry, firstTaskOf, waitingSinceMs } from '../queue/entry.js';

const SHORTEST_PERIOD_MS = 1000;

/** When some work can start. */
export interface Start {
  readonly atMs: number;
  /** It counts on tasks that have no timeout. */
  readonly isGuess: boolean;
  /** Work that is expected to stay is in its way. */
  readonly isStalled?: boolean;
}

/**
 * When running tasks will be out of one entry's way.
 *
 * A task with a timeout is gone by then. One without may end at any moment, or never. So the wait is cut into periods
 * that double, and such a task is guessed to be gone by the end of the present one, unless it has lasted through half
 * of the wait. Within a period the guesses do not change, and in the end a period outlasts any task that does end.
 */
export class Departures {
  /** The end of the present period. */
  readonly horizonMs: number;
  private readonly lastingBeforeMs: number;
  private readonly evictable = new Map<Job, boolean>();
  private rules: PreemptionRules | undefined;

  constructor(
    private readonly cluster: Cluster,
    private readonly entry: Entry,
    readonly nowMs: number,
    holdAfterMs: number,
  ) {
    const sinceMs = waitingSinceMs(entry);
    const periodMs = Math.max(holdAfterMs, SHORTEST_PERIOD_MS);
    const doublings = Math.floor(Math.log2(Math.max(1, (nowMs - sinceMs) / periodMs)));
    this.horizonMs = sinceMs + periodMs * 2 ** (doublings + 1);
    this.lastingBeforeMs = doublings < 1 ? -Infinity : sinceMs + periodMs * 2 ** (doublings - 1);
  }

  /** By when it is sure to be gone, or can be made to go. Infinity if there is no such time. */
  knownOf(attempt: Attempt): number {
    const { job, placedAtMs, stopping, preempted, backfilled } = attempt;
    const timeoutAtMs = placedAtMs + runMsOf(this.cluster, job);
    const evictableAtMs =
      backfilled && this.isEvictable(attempt) ? placedAtMs + this.cluster.rules.minRunMs : Infinity;
    return Math.max(
      this.nowMs,
      Math.min(timeoutAtMs, (stopping ?? preempted)?.killAtMs ?? Infinity, evictableAtMs),
    );
  }

  expectedOf(attempt: Attempt): number {
    const knownMs = this.knownOf(attempt);
    return knownMs === Infinity && attempt.placedAtMs >= this.lastingBeforeMs ? this.horizonMs : knownMs;
  }

  private isEvictable(attempt: Attempt): boolean {
    const known = this.evictable.get(attempt.job);
    if (known !== undefined) return known;
    const { pending } = this.entry;
    const beneficiary = { pending, task: firstTaskOf(this.entry), need: needOfPending(pending) };
    this.rules ??= new PreemptionRules(this.cluster, beneficiary, this.nowMs);
    const victim = victimOfAttempt(attempt);
    if (!victim) return false;
    const verdict = this.rules.judge(victim);
    const isEvictable = verdict === 'min-run-time' || isRule(verdict);
    this.evictable.set(attempt.job, isEvictable);
    return isEvictable;
  }
}
