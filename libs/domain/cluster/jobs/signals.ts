// The signals that the ledger sends to running tasks: those that people ask for, and warnings.
import {
  formatList,
  termTimeAfterWarning,
  type Checked,
  type Result,
  type StopReason,
  type Unreached,
} from '#contracts';
import { reject, type Context, type Decision } from '../decision.js';
import { graceOf, referenceTo, withGangs, type Attempt, type Job } from '../entities.js';
import { attemptsNamed } from './change.js';
import { stopAttempts } from './end.js';

const NAMED_NODES = 100;

function isRunning({ startedAtMs, released }: Attempt): boolean {
  return startedAtMs !== undefined && !released;
}

/** A worker of protocol 1 takes neither signals nor a new timeout. It is known by what it does not say. */
function isOnOldWorker({ node }: Attempt): boolean {
  return node.offer.version === undefined && node.registration.lock === undefined;
}

export function unreachedAmong(attempts: Iterable<Attempt>): Unreached | undefined {
  const unreached = [...attempts].filter((attempt) => !attempt.released && isOnOldWorker(attempt));
  const nodes = [...new Set(unreached.map(({ node }) => node.name))].slice(0, NAMED_NODES);
  return nodes.length > 0 ? { tasks: unreached.length, nodes } : undefined;
}

/** Whether the actor may is for the caller to check. */
export function* signalJob(
  job: Job,
  { signal, to, tasks }: Omit<Checked<'job.signal'>, 'job'>,
): Decision<Result<'job.signal'>> {
  const running = attemptsNamed(job, tasks, isRunning);
  const reached = running.filter((attempt) => !isOnOldWorker(attempt));
  const unreached = unreachedAmong(running);
  // A gang that checkpoints only in part would hang.
  if (unreached && (reached.length === 0 || job.spec.gang))
    reject(
      'worker-too-old',
      `${job.id} gets no signal: Berth on ${formatList(unreached.nodes)} is too old to send one, and needs an upgrade`,
    );
  for (const attempt of reached)
    yield { type: 'attempt.signalled', data: { signal, to, ...referenceTo(attempt) } };
  return { tasks: reached.length, unreached };
}

/** A deadline by which attempts must be gone, through no fault of their own. */
export interface Eviction {
  reason: StopReason;
  causePosition: number;
  killAtMs: number;
  /** How long before that they get SIGTERM. */
  graceMs: number;
}

/** A job that asked for a longer grace period gets it, or what the deadline leaves of it. */
function plannedTermTime({ cluster }: Context, job: Job, { killAtMs, graceMs }: Eviction): number {
  return killAtMs - Math.max(graceMs, job.spec.ownGrace ? graceOf(cluster.rules, job) : 0);
}

function termTimeOf(context: Context, { job, warnedOf }: Attempt, eviction: Eviction): number {
  const termAtMs = plannedTermTime(context, job, eviction);
  if (!job.spec.warning || !warnedOf) return termAtMs;
  return termTimeAfterWarning(job.spec.warning, warnedOf.atMs, { termAtMs, killAtMs: eviction.killAtMs });
}

/**
 * A worker repeats its own drain, an operator moves a deadline, and a gang's nodes are drained one by one. None of
 * that is news to a task, unless the end that it was warned of was called off, or has passed.
 */
function needsWarning({ warnedOf }: Attempt, warnAtMs: number): boolean {
  return !warnedOf || !!warnedOf.isOff || warnedOf.killAtMs < warnAtMs;
}

function* warnIfDue(context: Context, attempts: Attempt[], eviction: Eviction): Decision {
  const { reason, causePosition, killAtMs } = eviction;
  if (context.nowMs >= killAtMs) return;
  for (const attempt of withGangs(attempts.filter(({ job }) => job.spec.warning))) {
    const { warning } = attempt.job.spec;
    if (!warning || !isRunning(attempt) || attempt.stopping) continue;
    const warnAtMs = plannedTermTime(context, attempt.job, eviction) - warning.beforeMs;
    if (context.nowMs < warnAtMs || !needsWarning(attempt, warnAtMs)) continue;
    const warnsOf = { reason, killAtMs };
    yield {
      type: 'attempt.signalled',
      data: { signal: warning.signal, to: warning.to, ...referenceTo(attempt), causePosition, warnsOf },
    };
  }
}

/**
 * Does what is due by now, and is to be called again until the attempts are gone: first the warning of each job that
 * has one, and then the stop. A whole gang gets each together, so that it can write one checkpoint.
 */
export function* enforceEviction(context: Context, evicted: Iterable<Attempt>, eviction: Eviction): Decision {
  const { reason, causePosition, killAtMs } = eviction;
  const attempts = [...evicted].filter(({ released }) => !released);
  yield* warnIfDue(context, attempts, eviction);
  const due = attempts.filter((attempt) => context.nowMs >= termTimeOf(context, attempt, eviction));
  yield* stopAttempts(context, due, { reason, killAtMs, causePosition });
  for (const job of new Set(due.map(({ job }) => job)))
    if (job.spec.gang)
      yield* stopAttempts(context, job.attempts, { reason: 'GANG_STOPPED', killAtMs, causePosition });
}

/** The warning that accounts for a failure at this time. It does so even if its drain was called off. */
export function warningHeeded({ warnedOf }: Attempt, endedAtMs: number): Attempt['warnedOf'] {
  return warnedOf && endedAtMs <= warnedOf.killAtMs ? warnedOf : undefined;
}
