import type { AttemptReport, Ending, Pause } from '#contracts';
import type { Context, Decision } from '../decision.js';
import { isCleared, referenceTo, type Attempt } from '../entities.js';
import { endAttempt } from './end.js';
import { isSuccess } from './verdict.js';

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

function* decline(context: Context, attempt: Attempt, why: Omit<Pause, 'connection'>): Decision {
  const { node } = attempt;
  if (attempt.startedAtMs !== undefined) return;
  const pause = { ...why, connection: node.registration.connection };
  const known = node.pause;
  const isNews =
    known?.connection !== pause.connection ||
    known.viewVersion < pause.viewVersion ||
    (pause.neededBytes ?? Infinity) < (known.neededBytes ?? Infinity);
  if (isNews) yield { type: 'node.paused', data: { node: node.name, ...pause } };
  yield* endAttempt(context, attempt, { reason: 'DECLINED', message: why.reason });
}

function* end(
  context: Context,
  attempt: Attempt,
  { kind, attempt: id, reason, ...measured }: Report<'ended'>,
): Decision {
  const { stopping } = attempt;
  // A worker stops a task unasked only when it is shutting down.
  const seen: Ending = {
    reason: reason === 'LOST' ? 'NODE_LOST' : reason === 'STOPPED' ? 'DRAINED' : reason,
    ...measured,
  };
  // A gang's member may fail because its peers got their signal a moment before it did.
  const stopped = stopping && (reason === 'STOPPED' || (reason === 'EXITED' && !isSuccess(seen)));
  if (stopped)
    yield* endAttempt(context, attempt, { ...seen, reason: stopping.reason }, stopping.causePosition);
  else yield* endAttempt(context, attempt, seen);
}

/** Any report may come twice. */
export function* takeAttemptReport(
  context: Context,
  attempt: Attempt,
  report: AttemptReport,
  viewVersion: number,
): Decision {
  switch (report.kind) {
    case 'admitted':
      return yield* admit(attempt, report);
    case 'started':
      if (!isCleared(attempt) || attempt.startedAtMs !== undefined) return;
      return yield {
        type: 'attempt.started',
        data: { startedAtMs: report.startedAtMs, ...referenceTo(attempt) },
      };
    case 'declined': {
      const { reason, idle, neededBytes, freeBytes } = report;
      return yield* decline(context, attempt, { reason, viewVersion, idle, neededBytes, freeBytes });
    }
    case 'ended':
      return yield* end(context, attempt, report);
  }
}

/** The worker never answered. Once it has admitted the attempt, only its death or its report can end it. */
export function* takeSilence(context: Context, attempt: Attempt, viewVersion: number): Decision {
  if (!attempt.admitted)
    yield* decline(context, attempt, { reason: 'unacknowledged', viewVersion, idle: false });
}
