import {
  GIVEN_BACK,
  type AttemptReport,
  type Ending,
  type Evidence,
  type Measurements,
  type Pause,
} from '#contracts';
import type { Context, Decision } from '../decision.js';
import { isCleared, isLeased, referenceTo, type Attempt } from '../entities.js';
import { reviewSuspects } from '../failures/quarantine.js';
import { moveOffDraining } from '../groups/reschedule.js';
import { endAttempt } from './end.js';
import { notePull, pinImage } from './images.js';
import { warningHeeded } from './signals.js';
import { isSuccess } from './verdict.js';
import { successorOf } from '../queue/queue-ahead.js';

type Report<Kind> = Extract<AttemptReport, { kind: Kind }>;

/** The last member to be admitted clears them all. */
function* admit(attempt: Attempt, { port }: Report<'admitted'>): Decision {
  const { job } = attempt;
  const needsPort = job.spec.gang !== undefined && attempt.placed.task === 0;
  if (isCleared(attempt) || attempt.admitted || (needsPort && port === undefined)) return;
  yield { type: 'attempt.admitted', data: { port, ...referenceTo(attempt) } };
  if (!job.spec.gang) return yield { type: 'attempt.cleared', data: referenceTo(attempt) };
  for (const member of job.attempts) if (!member.admitted) return;
  const [first = attempt] = job.attempts;
  const leader = { address: first.node.offer.address, port: first.admitted?.port ?? 0 };
  for (const member of job.attempts)
    yield { type: 'attempt.cleared', data: { leader, ...referenceTo(member) } };
}

/** Without evidence, the worker may yet have started it. */
function* decline(
  context: Context,
  attempt: Attempt,
  why: Omit<Pause, 'connection'>,
  evidence: Evidence | undefined,
): Decision {
  const { node } = attempt;
  if (attempt.startedAtMs !== undefined || attempt.released) return;
  const pause = { ...why, connection: node.registration.connection };
  const known = node.pause;
  const isNews =
    known?.connection !== pause.connection ||
    known.viewVersion < pause.viewVersion ||
    (pause.neededBytes ?? Infinity) < (known.neededBytes ?? Infinity);
  if (isNews) yield { type: 'node.paused', data: { node: node.name, ...pause } };
  if (evidence || !isLeased(attempt))
    yield* endAttempt(context, attempt, { reason: 'DECLINED', message: why.reason, evidence });
}

function* takeBack(context: Context, attempt: Attempt): Decision {
  if (attempt.startedAtMs !== undefined || attempt.released) return;
  yield* endAttempt(context, attempt, { ...GIVEN_BACK, evidence: 'reported' });
}

/** A worker's wall clock may be anything, so a time that it gives is held to what the ledger knows. */
function boundedStart({ placedAtMs }: Attempt, reportedMs: number, latestMs: number): number {
  return Math.max(placedAtMs, Math.min(reportedMs, latestMs));
}

/** The duration is the worker's, from a monotonic clock. It cannot be longer than the attempt has held its resources. */
function boundedTimes({ nowMs }: Context, attempt: Attempt, measured: Measurements): Measurements {
  const { startedAtMs: fromMs, endedAtMs: toMs } = measured;
  if (fromMs === undefined || toMs === undefined) return { startedAtMs: undefined, endedAtMs: undefined };
  const goneByMs = attempt.released?.atMs ?? nowMs;
  const ranMs = Math.max(0, Math.min(toMs - fromMs, goneByMs - attempt.placedAtMs));
  const startedAtMs = boundedStart(attempt, attempt.startedAtMs ?? fromMs, goneByMs - ranMs);
  return { startedAtMs, endedAtMs: startedAtMs + ranMs };
}

function* start(context: Context, attempt: Attempt, report: Report<'started'>): Decision {
  if (!isCleared(attempt) || attempt.startedAtMs !== undefined || attempt.released) return;
  const startedAtMs = boundedStart(attempt, report.startedAtMs, context.nowMs);
  const { imageDigest } = report;
  yield { type: 'attempt.started', data: { startedAtMs, imageDigest, ...referenceTo(attempt) } };
  if (attempt.job.streaks) yield* reviewSuspects(context, attempt.job);
}

function* release(context: Context, attempt: Attempt): Decision {
  const { bundle } = attempt;
  if (!isCleared(attempt) || attempt.released) return;
  yield { type: 'attempt.released', data: { successor: successorOf(attempt)?.id, ...referenceTo(attempt) } };
  if (bundle?.node?.drain) yield* moveOffDraining(context, bundle.group, bundle.node);
}

function* end(
  context: Context,
  attempt: Attempt,
  { kind, attempt: id, reason, ...measured }: Report<'ended'>,
): Decision {
  // A worker stops a task unasked only when it is shutting down.
  const seen: Ending = {
    reason: reason === 'LOST' ? 'NODE_LOST' : reason === 'STOPPED' ? 'DRAINED' : reason,
    ...measured,
    ...boundedTimes(context, attempt, measured),
  };
  // A task that has asked to run again then exits in whatever way it does, often at its timeout.
  if (attempt.requeuedAt !== undefined && reason !== 'LOST') {
    const { preempted, requeuedAt } = attempt;
    const ending = { ...seen, reason: preempted ? 'PREEMPTED' : 'REQUEUED' } as const;
    return yield* endAttempt(context, attempt, ending, preempted?.causePosition ?? requeuedAt);
  }
  const stopping = attempt.stopping ?? warningHeeded(attempt, seen.endedAtMs ?? context.nowMs);
  // A gang's member may fail because its peers got their signal a moment before it did.
  const stopped = stopping && (reason === 'STOPPED' || (reason === 'EXITED' && !isSuccess(seen)));
  if (stopped)
    yield* endAttempt(context, attempt, { ...seen, reason: stopping.reason }, stopping.causePosition);
  else yield* endAttempt(context, attempt, reason === 'LOST' ? { ...seen, evidence: 'reported' } : seen);
}

/** Any report may come twice. */
export function* takeAttemptReport(
  context: Context,
  attempt: Attempt,
  report: AttemptReport,
  viewVersion: number,
): Decision {
  // A ledger that was restored from a backup may have lost the digest that an attempt runs.
  if ('imageDigest' in report) yield* pinImage(attempt, report.imageDigest);
  switch (report.kind) {
    case 'resolved':
      return yield* pinImage(attempt, report.digest);
    case 'pulling':
      return yield* notePull(attempt);
    case 'admitted':
      return yield* admit(attempt, report);
    case 'started':
      return yield* start(context, attempt, report);
    case 'declined': {
      const { reason, idle, neededBytes, freeBytes } = report;
      return yield* decline(
        context,
        attempt,
        { reason, viewVersion, idle, neededBytes, freeBytes },
        'reported',
      );
    }
    case 'returned':
      return yield* takeBack(context, attempt);
    case 'released':
      return yield* release(context, attempt);
    case 'ended':
      return yield* end(context, attempt, report);
  }
}

/** The worker never answered. Once it has admitted the attempt, or pulls its image, only its death or its report can end it. */
export function* takeSilence(
  context: Context,
  attempt: Attempt,
  viewVersion: number,
  evidence?: 'never-sent',
): Decision {
  if (!attempt.admitted && attempt.pullingSinceMs === undefined)
    yield* decline(context, attempt, { reason: 'unacknowledged', viewVersion, idle: false }, evidence);
}
