import type { Ending, EventData, StopReason } from '#contracts';
import type { Context, Decision } from '../decision.js';
import { isCleared, referenceTo, type Attempt, type Job } from '../entities.js';
import { moveOffDraining } from '../groups/reschedule.js';
import { decisiveEnding, isSuccess, judge } from './verdict.js';

export interface Stop {
  reason: StopReason;
  causePosition: number;
  /** By default, the job's grace period from now. */
  killAtMs?: number;
}

/** Asking again can only bring the kill forward. */
export function* stopAttempt(context: Context, attempt: Attempt, stop: Stop): Decision {
  if (!isCleared(attempt))
    return yield* endAttempt(context, attempt, { reason: stop.reason }, stop.causePosition);
  const killAtMs = stop.killAtMs ?? context.nowMs + attempt.job.spec.graceMs;
  if (killAtMs >= (attempt.stopping?.killAtMs ?? Infinity)) return;
  const { reason, causePosition } = attempt.stopping ?? stop;
  yield { type: 'attempt.stopping', data: { reason, ...referenceTo(attempt), killAtMs, causePosition } };
}

/** Attempts on a dead node are left to the decision that records its death. */
export function* stopJob(context: Context, job: Job, stop: Stop): Decision {
  for (const attempt of job.attempts) {
    if (attempt.node.life === 'alive' && !attempt.stopping) yield* stopAttempt(context, attempt, stop);
  }
}

export function* endAttempt(
  context: Context,
  attempt: Attempt,
  ending: Ending,
  causePosition = attempt.position,
): Decision {
  const { job, bundle, placed, placedAtMs } = attempt;
  const ran = isCleared(attempt) && ending.reason !== 'DECLINED';
  const judgement = job.spec.gang ? undefined : judge(context, job, placed.task, ending, ran);
  yield {
    type: 'attempt.ended',
    data: {
      owner: job.owner,
      ...placed,
      ...ending,
      message: judgement?.message ?? ending.message,
      startedAtMs: ending.startedAtMs ?? attempt.startedAtMs,
      placedAtMs,
      causePosition,
      verdict: judgement?.verdict,
    },
  };
  if (job.spec.gang) yield* afterMemberEnded(context, job);
  yield* endJobIfDone(context, job);
  if (bundle?.node?.drain) yield* moveOffDraining(context, bundle.group, bundle.node);
}

function* afterMemberEnded(context: Context, job: Job): Decision {
  const { endings = [] } = job;
  const isFirstFailure = endings.findIndex((ending) => !isSuccess(ending)) === endings.length - 1;
  if (isFirstFailure) {
    const { cancelPosition } = job;
    const reason = cancelPosition === undefined ? 'GANG_STOPPED' : 'CANCELLED';
    yield* stopJob(context, job, { reason, causePosition: cancelPosition ?? context.cluster.position });
  }
  const decisive = job.attempts.size === 0 && decisiveEnding(job.endings ?? []);
  if (!decisive) return;
  const { cleared, ...ending } = decisive;
  const { verdict, message = ending.message } = judge(context, job, 0, ending, cleared);
  const failure = verdict.outcome === 'FAILED' ? { ...ending, message } : undefined;
  yield { type: 'gang.settled', data: { job: job.id, project: job.project, verdict, failure } };
}

function* endJobIfDone({ cluster }: Context, job: Job): Decision {
  if (!job.tasks.isDone || !cluster.jobs.has(job.id)) return;
  const tasks = job.tasks.counts();
  const state = tasks.cancelled > 0 ? 'CANCELLED' : tasks.failed > 0 ? 'FAILED' : 'SUCCEEDED';
  yield {
    type: 'job.ended',
    data: { job: job.id, project: job.project, state, tasks, failure: job.failure },
  };
}

export function* cancelJob(
  context: Context,
  job: Job,
  reason: EventData<'job.cancelling'>['reason'],
): Decision {
  if (job.cancelPosition !== undefined) return;
  yield { type: 'job.cancelling', data: { job: job.id, project: job.project, reason } };
  yield* stopJob(context, job, { reason: 'CANCELLED', causePosition: context.cluster.position });
  yield* endJobIfDone(context, job);
}
