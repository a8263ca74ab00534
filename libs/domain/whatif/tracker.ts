import type { CancelCause, EndedAttempt, EndReason, LedgerEvent, PlacedAttempt, Verdict } from '#contracts';
import { amountsOf, timeOf } from '../cluster/index.js';
import { Eligibility } from './eligibility.js';
import { pastTaskOf, type PastJob } from './history.js';
import type { EarlierAttempt, TaskOutcome } from './outcome.js';
import { totalOf } from './amounts.js';
import { outcomesOfJob } from './outcomes.js';

const CANCELLED: Record<CancelCause['reason'], string> = {
  requested: 'it was cancelled while it waited',
  'group-removed': 'its group was removed',
  dependency: 'what it depends on did not end as it needed',
  'max-failures': 'too many tasks of its job failed',
};

function earlierReason(reasons: readonly EndReason[], { spends }: Verdict): EarlierAttempt['reason'] {
  if (spends === 'retry' || spends === 'escalation') return 'failed';
  return reasons.some((reason) => reason === 'NODE_LOST' || reason === 'DRAINED') ? 'node-left' : 'preempted';
}

/** Moves the last attempt among the earlier ones. */
export function requeue(outcome: TaskOutcome, endMs: number, reason: EarlierAttempt['reason']): void {
  if (outcome.lastStartMs !== undefined)
    (outcome.earlier ??= []).push({ startMs: outcome.lastStartMs, endMs, reason });
  outcome.lastStartMs = undefined;
}

/** Writes the outcomes of one job's tasks, from the replay's events about it. */
export class JobTracker {
  readonly outcomes: Map<number, TaskOutcome>;
  private eligibility: Eligibility | undefined;
  private cancelled: CancelCause['reason'] = 'requested';
  /** Of a gang's members, until it is settled. */
  private endings: EndedAttempt[] = [];

  constructor(
    readonly past: PastJob,
    private readonly fromMs: number,
  ) {
    this.outcomes = outcomesOfJob(past, fromMs);
  }

  see(event: LedgerEvent): void {
    const { type, data } = event;
    switch (type) {
      case 'job.submitted':
        this.eligibility = new Eligibility(this.past.submitMs, !!data.spec.dependencies);
        return;
      case 'attempt.placed':
        return this.place(data);
      case 'attempt.ended':
        this.endings.push(data);
        return data.verdict && this.settle(data.task, data.verdict, timeOf(event));
      case 'gang.settled':
        return this.settle(0, data.verdict, timeOf(event));
      case 'job.cancelling':
      case 'task.cancelling':
        this.cancelled = data.reason;
        return;
      case 'job.ended':
        return this.close(CANCELLED[this.cancelled]);
      default:
        this.eligibility?.see(event);
    }
  }

  /** Says why, of each task that has not ended. */
  close(why: string): void {
    for (const [task, outcome] of this.outcomes) {
      if (outcome.endMs !== undefined) continue;
      if (outcome.startMs === undefined) outcome.eligibleMs = this.eligibleMsOf(task);
      outcome.unfinished = why;
    }
  }

  /** What was eligible when the period opened has been so since the log says. */
  private eligibleMsOf(task: number): number | undefined {
    const { past, fromMs } = this;
    const atMs = this.eligibility?.of(task);
    if (atMs === undefined || atMs > fromMs) return atMs;
    return Math.min(fromMs, pastTaskOf(past, task).eligibleMs ?? past.submitMs);
  }

  private place(placed: PlacedAttempt): void {
    const { gang, tasks } = this.past.spec;
    const outcome = this.outcomes.get(placed.task);
    if (!outcome) return;
    if (outcome.startMs === undefined) outcome.eligibleMs = this.eligibleMsOf(placed.task);
    const held = totalOf(amountsOf(placed.resources, placed.devices), gang ? tasks : 1);
    const { cpuMillis, memoryBytes, gpuMillis } = outcome.held;
    // Most hold what their job asked for, and share one record of that.
    if (held.cpuMillis !== cpuMillis || held.memoryBytes !== memoryBytes || held.gpuMillis !== gpuMillis)
      outcome.held = held;
  }

  private settle(task: number, verdict: Verdict, nowMs: number): void {
    const ran = this.endings.filter(({ startedAtMs }) => startedAtMs !== undefined);
    this.endings = [];
    const outcome = this.outcomes.get(task);
    if (!outcome || ran.length === 0) return;
    outcome.lastStartMs = ran[0]?.startedAtMs;
    outcome.startMs ??= outcome.lastStartMs;
    const endMs = ran.reduce((latestMs, { endedAtMs = nowMs }) => Math.max(latestMs, endedAtMs), -Infinity);
    if (verdict.outcome !== 'REQUEUED') outcome.endMs = endMs;
    else
      requeue(
        outcome,
        endMs,
        earlierReason(
          ran.map(({ reason }) => reason),
          verdict,
        ),
      );
  }
}
