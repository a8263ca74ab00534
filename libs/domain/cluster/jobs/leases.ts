/**
 * Why a task never runs twice at once.
 *
 * The naive way runs a dead node's tasks again at once. But a node is dead when it is unheard, which it may be
 * while its tasks run on. So a keeper pauses its task `leaseMs` after the last moment at which the ledger is known to
 * have had the node alive. That moment lies before the death, so `leaseMs` after the death the task is paused,
 * whatever became of its worker. Until then the attempt is lost: it stays live, and holds its task back.
 *
 * A released attempt cannot run any more, so for safety nothing need be waited for. But its exit code and the rest of
 * its output and results are on the node. It is lost for as long, which gives its worker time to return with them.
 */
import type { Evidence } from '#contracts';
import { isDue, type Context, type Decision } from '../decision.js';
import { isCancelled, isLeased, referenceTo, type Attempt } from '../entities.js';
import { endAttempt } from './end.js';

/** For a keeper that is slow to act, and for clocks that run at different rates. */
const MARGIN_MS = 2000;
const DRIFT = 0.001;
/** Keeps the commit small when the leases of a mass death lapse together. */
const LAPSES_PER_DECISION = 2000;

function waitMsOf({ leaseMs = 0 }: Attempt): number {
  return Math.ceil(leaseMs * (1 + DRIFT)) + MARGIN_MS;
}

/** Ends attempts whose node or worker can no longer report them. */
export function* giveUp(
  context: Context,
  attempts: Iterable<Attempt>,
  evidence: Evidence | undefined,
  causePosition: number,
): Decision {
  for (const attempt of attempts)
    if (context.cluster.attempts.has(attempt.id))
      yield* endAttempt(context, attempt, { reason: 'NODE_LOST', evidence }, causePosition);
}

/** Whether the attempt is waited for once its node has died. `evidence` shows that the node's processes are gone. */
export function outlivesNode(attempt: Attempt, evidence: Evidence | undefined): boolean {
  return isLeased(attempt) && (attempt.released ? !isCancelled(attempt.job, attempt.placed.task) : !evidence);
}

/** For attempts whose node has just died. */
export function* loseAttempts(
  context: Context,
  attempts: Attempt[],
  evidence: Evidence | undefined,
  causePosition: number,
): Decision {
  for (const attempt of attempts.filter((it) => outlivesNode(it, evidence))) {
    const lapsesAtMs = context.nowMs + waitMsOf(attempt);
    yield { type: 'attempt.lost', data: { lapsesAtMs, ...referenceTo(attempt) } };
  }
  const others = attempts.filter(({ lost }) => !lost);
  yield* giveUp(context, others, evidence, causePosition);
}

/**
 * A clock that jumped, or a new leader's that is fast, would cut the wait short. So the whole of it must
 * also have passed since `steadySinceMs`: the time from which this writer has watched its own clock run evenly.
 */
export function* endLapsed(context: Context, steadySinceMs: number): Decision {
  let left = LAPSES_PER_DECISION;
  for (const attempt of context.cluster.lost) {
    const { lapsesAtMs, position = 0 } = attempt.lost ?? {};
    const waitMs = waitMsOf(attempt);
    if (context.nowMs < steadySinceMs + waitMs || !isDue(context.nowMs, lapsesAtMs, waitMs)) continue;
    yield* giveUp(context, [attempt], 'lease-lapsed', position);
    if (--left === 0) return;
  }
}
