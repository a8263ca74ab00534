import type { CancelCause, Ending, Evidence, Failure, StopReason, Verdict } from '#contracts';
import type { Context, Decision } from '../decision.js';
import { graceOf, isCleared, referenceTo, type Attempt, type Job } from '../entities.js';
import { excludeIfDue } from '../failures/exclusion.js';
import { passProbe, reviewFailure, reviewSuspects } from '../failures/quarantine.js';
import { isFailure } from '../failures/record.js';
import { moveOffDraining } from '../groups/reschedule.js';
import { passOn } from './dependencies.js';
import { IndexRanges } from './index-ranges.js';
import { decisiveEnding, isSuccess, judge, stoppingEnding } from './verdict.js';
import { successorOf } from '../queue/queue-ahead.js';

export interface Stop {
  reason: StopReason;
  causePosition: number;
  /** By default, now. */
  termAtMs?: number;
  /** By default, the job's grace period from now. */
  killAtMs?: number;
}

/**
 * A keeper counts a grace period on its own clock. After the ledger's has jumped forward, a kill that is overdue here
 * may be an hour away there. So one that is wanted now is then dated back, to be earlier, and to reach the worker.
 */
function killTimeOf({ cluster, nowMs }: Context, attempt: Attempt, stop: Stop): number {
  const wantedMs = stop.killAtMs ?? nowMs + graceOf(cluster.rules, attempt.job);
  const isOverdue = wantedMs <= nowMs && wantedMs > (attempt.stopping?.killAtMs ?? Infinity);
  return isOverdue ? attempt.placedAtMs : wantedMs;
}

/**
 * A released attempt has nothing left to stop, and what it is storing may be a checkpoint. So it is left to finish,
 * unless its job is cancelled by force or its node is dead as well.
 */
function* abandonIfDue(context: Context, attempt: Attempt, stop: Stop): Decision {
  if (stop.reason === 'CANCELLED' && (stop.killAtMs !== undefined || attempt.lost)) {
    const message = 'its output and results were not all stored';
    yield* endAttempt(context, attempt, { reason: 'CANCELLED', message }, stop.causePosition);
  }
}

/** Asking again can only bring the signals forward. */
function* stopAttempt(context: Context, attempt: Attempt, stop: Stop): Decision {
  if (attempt.released) return yield* abandonIfDue(context, attempt, stop);
  if (!isCleared(attempt))
    return yield* endAttempt(context, attempt, { reason: stop.reason }, stop.causePosition);
  const { stopping } = attempt;
  const { termAtMs } = stop;
  const killAtMs = Math.min(killTimeOf(context, attempt, stop), stopping?.killAtMs ?? Infinity);
  const isTermSooner = (termAtMs ?? context.nowMs) < (stopping?.termAtMs ?? -Infinity);
  if (killAtMs === stopping?.killAtMs && !isTermSooner) return;
  const { reason, causePosition } = stopping ?? stop;
  yield {
    type: 'attempt.stopping',
    data: { reason, ...referenceTo(attempt), termAtMs, killAtMs, causePosition },
  };
}

/** A lost attempt is stopped if it is found. The others on a dead node are left to the decision that records its death. */
export function* stopAttempts(context: Context, attempts: Iterable<Attempt>, stop: Stop): Decision {
  for (const attempt of attempts) {
    const isLive = context.cluster.attempts.has(attempt.id);
    if (isLive && (attempt.node.life === 'alive' || attempt.lost)) yield* stopAttempt(context, attempt, stop);
  }
}

export function* endAttempt(
  context: Context,
  attempt: Attempt,
  ending: Ending & { evidence?: Evidence },
  causePosition = attempt.position,
): Decision {
  const { job, node, bundle, placed, placedAtMs } = attempt;
  const preempted = ending.reason === 'PREEMPTED' ? attempt.preempted : undefined;
  const ran = isCleared(attempt) && ending.reason !== 'DECLINED';
  const judged = { task: placed.task, node: placed.node, ...ending };
  const startedAtMs = ending.startedAtMs ?? attempt.startedAtMs;
  const judgement = job.spec.gang ? undefined : judge(context, attempt, judged, ran);
  yield {
    type: 'attempt.ended',
    data: {
      owner: job.owner,
      ...placed,
      ...ending,
      message: judgement?.message ?? ending.message,
      startedAtMs,
      endedAtMs: ending.endedAtMs ?? (startedAtMs === undefined ? undefined : attempt.released?.atMs),
      placedAtMs,
      causePosition,
      preempted: preempted && { rule: preempted.rule, causePosition: preempted.causePosition },
      successor: successorOf(attempt)?.id,
      verdict: judgement?.verdict,
    },
  };
  if (isSuccess(ending) && node.quarantines.length > 0) yield* passProbe(node, attempt.id);
  if (job.streaks && (isSuccess(ending) || ending.startedAtMs !== undefined))
    yield* reviewSuspects(context, job);
  if (judgement) yield* blameIfDue(context, job, judged, judgement.verdict);
  const verdict = judgement ? judgement.verdict : yield* afterMemberEnded(context, attempt);
  if (verdict && verdict.outcome !== 'REQUEUED') {
    const tasks = job.spec.gang ? job.tasks.all : IndexRanges.of([[placed.task, placed.task + 1]]);
    yield* passOn(context, { job, tasks, outcome: verdict.outcome });
    yield* enforceMaxFailures(context, job);
  }
  if (bundle?.node?.drain) yield* moveOffDraining(context, bundle.group, bundle.node);
}

function* blameIfDue(context: Context, job: Job, ending: Failure, verdict: Verdict): Decision {
  if (!isFailure(ending, verdict)) return;
  yield* reviewFailure(context, job, ending);
  yield* excludeIfDue(context, job, ending, verdict);
}

/** A member that leaves on a warning does not cut short the time that the others were given to act on it. */
function restOfWarning(
  { cluster, nowMs }: Context,
  { job, warnedOf }: Attempt,
): Pick<Stop, 'termAtMs' | 'killAtMs'> {
  // Keepers warn of a timeout, so the ledger does not know when they did.
  const warnedAtMs = job.endings?.at(-1)?.reason === 'TIMEOUT' ? nowMs : warnedOf?.atMs;
  if (!job.spec.warning || warnedAtMs === undefined || job.cancelPosition !== undefined) return {};
  const termAtMs = warnedAtMs + job.spec.warning.beforeMs;
  if (termAtMs <= nowMs) return {};
  return { termAtMs, killAtMs: Math.max(termAtMs + graceOf(cluster.rules, job), warnedOf?.killAtMs ?? 0) };
}

/** Gives the gang's verdict, if this was its last member. */
function* afterMemberEnded(context: Context, attempt: Attempt): Decision<Verdict | undefined> {
  const { job } = attempt;
  const last = job.endings?.at(-1);
  if (last && last === stoppingEnding(job)) {
    const { cancelPosition } = job;
    const reason = cancelPosition === undefined ? 'GANG_STOPPED' : 'CANCELLED';
    // A member that ends is no request to stop, so it does not cut short the grace that a drain gave the others.
    const others = [...job.attempts].filter(({ stopping }) => !stopping);
    const causePosition = cancelPosition ?? context.cluster.position;
    for (const other of others) {
      const rest = !isSuccess(last) && restOfWarning(context, other);
      yield* stopAttempts(context, [other], { reason, causePosition, ...rest });
    }
  }
  const decisive = job.attempts.size === 0 && decisiveEnding(job);
  if (!decisive) return undefined;
  const { cleared, placedAtMs, ...ending } = decisive;
  const { verdict, message = ending.message } = judge(context, attempt, ending, cleared);
  const failure = verdict.outcome === 'FAILED' ? { ...ending, message } : undefined;
  yield { type: 'gang.settled', data: { job: job.id, project: job.project, verdict, failure } };
  yield* blameIfDue(context, job, ending, verdict);
  return verdict;
}

export function* enforceMaxFailures(context: Context, job: Job): Decision {
  const { tasks, spec, cancelPosition } = job;
  if (tasks.failed.size >= (spec.maxFailures ?? Infinity) && !tasks.isDone && cancelPosition === undefined)
    yield* cancelJob(context, job, { reason: 'max-failures' });
}

export interface Cancel extends CancelCause {
  /** Only these, and not the job. */
  tasks?: IndexRanges;
  /** There is no grace period. */
  force?: boolean;
}

export function* cancelJob(context: Context, job: Job, { tasks, force, ...cause }: Cancel): Decision {
  const unfinished = job.tasks.unfinished(tasks ?? job.tasks.all);
  const running = job.tasks.running(unfinished);
  const data = { job: job.id, project: job.project, ...cause };
  if (job.cancelPosition === undefined) {
    const fresh = unfinished.without(job.tasks.cancelling ?? new IndexRanges());
    if (!tasks) yield { type: 'job.cancelling', data };
    else if (fresh.size > 0) yield { type: 'task.cancelling', data: { tasks: fresh.encode(), ...data } };
  }
  const causePosition = job.cancelPosition ?? context.cluster.position;
  const attempts = [...job.attempts].filter(({ placed }) => running.has(placed.task));
  yield* passOn(context, { job, tasks: unfinished.without(running), outcome: 'CANCELLED' });
  const killAtMs = force ? context.nowMs : undefined;
  yield* stopAttempts(context, attempts, { reason: 'CANCELLED', causePosition, killAtMs });
}
