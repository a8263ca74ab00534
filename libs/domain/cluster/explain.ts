import {
  counted,
  fateOf,
  formatBytes,
  formatDuration,
  formatLost,
  formatPulling,
  formatTally,
  isIndexed,
  tellCancellation,
  tellEnding,
  tellPreemption,
  type EndedAttemptSummary,
  type Evidence,
  type GroupSummary,
  type JobDetail,
  type LiveAttemptSummary,
  type PlacedAttempt,
  type RelatedJob,
  type StopReason,
  type Verdict,
  type WorkReference,
} from '#contracts';
import { existing, type Cluster } from './cluster.js';
import { isJob, type Group, type Job } from './entities.js';
import { wasStopped } from './jobs/dependencies.js';

// The sentences of `berth why` that need no scheduler.

const STOPS: Record<StopReason, string> = {
  CANCELLED: 'because it was cancelled',
  DRAINED: 'because its node is draining',
  GANG_STOPPED: 'with the rest of its gang',
  GROUP_MOVED: 'to move its group',
  PREEMPTED: 'to make room for other work',
  REQUEUED: 'on request, and will run again',
};

const EVIDENCE: Partial<Record<Evidence, string>> = {
  goodbye: 'its worker had left',
  'worker-returned': 'its worker came back without it',
  retired: 'the node was retired',
  'lease-lapsed': 'its lease had lapsed',
};

export const formatInstant = (atMs: number): string =>
  `${new Date(atMs).toISOString().slice(0, 19).replace('T', ' ')} UTC`;

export const timeOfDay = (atMs: number): string => formatInstant(atMs).slice(11);

/** A time to come, such as "14:30:00 UTC (in 2h5m)". On another day, it has the date. */
export function tellWhen(atMs: number, nowMs: number): string {
  const isToday = formatInstant(atMs).slice(0, 10) === formatInstant(nowMs).slice(0, 10);
  const leftMs = Math.round((atMs - nowMs) / 1000) * 1000;
  return `${isToday ? timeOfDay(atMs) : formatInstant(atMs)} (${leftMs > 0 ? `in ${formatDuration(leftMs)}` : 'any moment'})`;
}

function sequelOf({ outcome, spends, memoryBytes }: Verdict): string {
  if (outcome !== 'REQUEUED') return '';
  if (memoryBytes !== undefined) return ` It was queued again with ${formatBytes(memoryBytes)}.`;
  return spends === 'retry'
    ? ' It was queued again, spending a retry.'
    : ' It was queued again without spending a retry.';
}

export interface AttemptStyle {
  /** The job's tasks are told apart by index. */
  indexed?: boolean;
  /** Say where in the ledger it is. */
  positions?: boolean;
}

const titleOf = ({ task, number, node }: PlacedAttempt, { indexed }: AttemptStyle): string =>
  `${indexed ? `Task ${task}, attempt` : 'Attempt'} ${number} on ${node}`;

export function tellEnded(ended: EndedAttemptSummary, style: AttemptStyle = {}): string {
  const { startedAtMs, endedAtMs, pausedMs, evidence, cpuMs, peakMemoryBytes, resources, verdict } = ended;
  const figures = [
    evidence && EVIDENCE[evidence],
    startedAtMs !== undefined &&
      endedAtMs !== undefined &&
      `ran ${formatDuration(Math.max(0, endedAtMs - startedAtMs))}`,
    pausedMs && `paused for ${formatDuration(pausedMs)} of that`,
    cpuMs !== undefined && `CPU time ${formatDuration(cpuMs)}`,
    peakMemoryBytes && `peak memory ${formatBytes(peakMemoryBytes)}`,
    resources.memoryBytes && `reserved ${formatBytes(resources.memoryBytes)}`,
  ].filter(Boolean);
  const { fate, detail } = fateOf(ended);
  const what = `${fate}${tellPreemption(ended)}${detail ? ` (${detail})` : ''}${figures.length > 0 ? `: ${figures.join(', ')}` : ''}`;
  const where = ` Its end is at position ${ended.position} of the ledger, and the cause at ${ended.causePosition}.`;
  return `${titleOf(ended, style)} ${what}.${verdict ? sequelOf(verdict) : ''}${style.positions ? where : ''}`;
}

function tellLost({ node, stopping, released }: LiveAttemptSummary, leftMs: number): string {
  const when = leftMs >= 1000 ? `, in ${formatDuration(leftMs - (leftMs % 1000))} at the earliest` : '';
  const wayOut = `If the machine is gone, "berth retire ${node}" ends the wait.`;
  if (released)
    return `is over, but the node died before its output and results were stored: they arrive if the worker returns, and otherwise it is given up${when}. ${wayOut}`;
  const outlook = `it ${stopping ? 'is stopped' : 'goes on'} if the worker returns, and is given up once its lease has lapsed${when}`;
  return `may still run, though the node is dead: ${outlook}. ${wayOut}`;
}

/** What a live attempt is doing, unless it simply runs. */
export function tellProgress(attempt: LiveAttemptSummary): string | undefined {
  if (attempt.lapsesAtMs !== undefined) return 'may still run, though its node is dead';
  if (attempt.released) return 'is over and holds nothing, but is still storing its output or results';
  if (attempt.preempted && (attempt.stopping ?? 'PREEMPTED') === 'PREEMPTED')
    return `is being preempted${tellPreemption(attempt)}; it has until ${timeOfDay(attempt.preempted.killAtMs)} to stop`;
  if (attempt.stopping) return `is being stopped ${STOPS[attempt.stopping]}`;
  if (attempt.queuedAhead) return 'is queued ahead, and starts when another task of its job there is over';
  if (attempt.pullingSinceMs !== undefined)
    return `has waited for its image since ${timeOfDay(attempt.pullingSinceMs)}`;
  return attempt.startedAtMs === undefined ? 'is starting' : undefined;
}

export function tellAttempt(attempt: LiveAttemptSummary, nowMs: number, style: AttemptStyle = {}): string {
  return attempt.lapsesAtMs === undefined
    ? `${titleOf(attempt, style)} ${tellProgress(attempt) ?? 'is running'}.`
    : `${titleOf(attempt, style)} ${tellLost(attempt, attempt.lapsesAtMs - nowMs)}`;
}

function leadOf(job: JobDetail, known: readonly RelatedJob[]): string {
  const { state, tasks, lost, failure, cancellation, spec } = job;
  const isStopped = cancellation && wasStopped(cancellation);
  const why = cancellation && tellCancellation(cancellation, known);
  if (state === 'SUCCEEDED') return 'succeeded';
  if (state === 'FAILED') {
    // An array's failures are told apart from this, by cause.
    if (!failure || (tasks.total > 1 && !spec.gang)) return 'failed';
    return `failed: ${isIndexed(spec) ? `task ${failure.task}` : 'it'} ${tellEnding(failure)}`;
  }
  if (state === 'CANCELLED')
    return isStopped
      ? `was cancelled at ${formatInstant(cancellation.atMs)} ${why}`
      : cancellation
        ? 'ended with cancelled tasks'
        : 'was cancelled';
  if (lost === tasks.running) return 'is out of contact';
  if (isStopped) return `is being cancelled ${why}`;
  const isHeldUp = job.pulling && (spec.gang !== undefined || job.pulling.tasks === tasks.running);
  if (isHeldUp) return 'is starting';
  return state === 'PENDING' ? 'is waiting' : 'is running';
}

/** `known` has the names of the jobs that its cancellation mentions. */
export function tellJob(job: JobDetail, known: readonly RelatedJob[] = []): string {
  const { state, tasks, lost, queuedAhead, pulling, cancellation, spec } = job;
  const isTallied = tasks.total > 1 && !(spec.gang && state === 'FAILED');
  const sentences = [
    `The job ${leadOf(job, known)}${isTallied ? ` (${formatTally(tasks)})` : ''}`,
    cancellation?.reason === 'max-failures' &&
      `It was stopped at its limit of ${counted(spec.maxFailures ?? tasks.failed, 'failed task')} (--max-failures)`,
    queuedAhead &&
      `${counted(queuedAhead, 'waiting task is', 'waiting tasks are')} queued ahead, behind those that run`,
    lost && formatLost(lost),
    pulling && `Since ${timeOfDay(pulling.sinceMs)}, ${formatPulling(job)}`,
  ];
  return `${sentences.filter(Boolean).join('. ')}.`;
}

const EXCLUSIONS = { 'cannot-start': 'could not start', 'keeps-failing': 'kept failing' };

/** Why the work does not go to a node that is quarantined for it, or that it is excluded from. */
export function tellKeptOff({ nodes }: Cluster, work: Job | Group, name: string): string | undefined {
  const exclusion = isJob(work) ? work.streaks?.get(name)?.exclusion : undefined;
  if (exclusion)
    return `it ${EXCLUSIONS[exclusion.reason]} on ${name}, and is kept off it until ${timeOfDay(exclusion.untilMs)}`;
  const { quarantines } = existing(nodes, name);
  const quarantine = quarantines.find(
    ({ owner = work.owner, probation }) => owner === work.owner && !probation,
  );
  if (!quarantine) return undefined;
  const { owner, problem, untilMs = 0 } = quarantine;
  if (problem !== undefined) return `${name} is quarantined: ${problem}`;
  return `${name} is quarantined${owner ? ` for ${owner}` : ''}, since different jobs kept failing there; it is tried again by ${timeOfDay(untilMs)}`;
}

export function tellPreemptedGroup(group: GroupSummary & { madeRoomFor?: WorkReference }): string[] {
  const { preempted } = group;
  return preempted ? [`It was preempted at ${formatInstant(preempted.atMs)}${tellPreemption(group)}.`] : [];
}

export function tellGroup({ state, size, placed }: GroupSummary): string {
  return {
    PENDING: 'The group is waiting.',
    CREATED: 'The group is placed.',
    RESCHEDULING: `The group is being repaired: ${size - placed} of its ${counted(size, 'bundle')} must be placed again.`,
    REMOVED: 'The group was removed.',
  }[state];
}
