import {
  formatBytes,
  formatDuration,
  formatLost,
  type EndedAttemptSummary,
  type Ending,
  type Evidence,
  type GroupSummary,
  type JobSummary,
  type LiveAttemptSummary,
  type PlacedAttempt,
  type Verdict,
} from '#contracts';
import { existing, type Cluster } from './cluster.js';
import { isJob, type Group, type Job } from './entities.js';

// The sentences of `berth why` that need no scheduler.

const FATES: Record<Exclude<Ending['reason'], 'EXITED'>, string> = {
  OOM: 'was killed for memory',
  TIMEOUT: 'ran past its timeout',
  NODE_LOST: 'was lost with its node',
  START_FAILED: 'could not start',
  DECLINED: 'was declined by the worker',
  CANCELLED: 'was cancelled',
  DRAINED: 'was stopped by a drain',
  GANG_STOPPED: 'was stopped with its gang',
  GROUP_MOVED: 'was stopped because its group gave way',
};

const EVIDENCE: Partial<Record<Evidence, string>> = {
  goodbye: 'its worker had left',
  'worker-returned': 'its worker came back without it',
  retired: 'the node was retired',
  'lease-lapsed': 'its lease had lapsed',
};

function fateOf({ reason, exitCode, signal, message }: Ending): string {
  const exit = signal ? `was ended by ${signal}` : `exited with code ${exitCode}`;
  return `${reason === 'EXITED' ? exit : FATES[reason]}${message ? ` (${message})` : ''}`;
}

function sequelOf({ outcome, spends, memoryBytes }: Verdict): string {
  if (outcome !== 'REQUEUED') return '';
  if (memoryBytes !== undefined) return ` It was queued again with ${formatBytes(memoryBytes)}.`;
  return spends === 'retry'
    ? ' It was queued again, spending a retry.'
    : ' It was queued again without spending a retry.';
}

const titleOf = ({ task, number, node }: PlacedAttempt): string =>
  `Task ${task}, attempt ${number} on ${node}`;

export function tellEnded(ended: EndedAttemptSummary): string {
  const {
    reason,
    startedAtMs,
    endedAtMs,
    pausedMs,
    evidence,
    cpuMs,
    peakMemoryBytes,
    resources,
    causePosition,
    position,
    verdict,
  } = ended;
  const figures = [
    evidence && EVIDENCE[evidence],
    startedAtMs !== undefined &&
      endedAtMs !== undefined &&
      `ran ${formatDuration(Math.max(0, endedAtMs - startedAtMs))}`,
    pausedMs && `paused for ${formatDuration(pausedMs)} of that`,
    cpuMs !== undefined && `CPU time ${formatDuration(cpuMs)}`,
    peakMemoryBytes && `peak memory ${formatBytes(peakMemoryBytes)}`,
    resources.memoryBytes && `reserved ${formatBytes(resources.memoryBytes)}`,
    `${reason} at position ${position}, caused at ${causePosition}`,
  ];
  return `${titleOf(ended)} ${fateOf(ended)}: ${figures.filter(Boolean).join(', ')}.${verdict ? sequelOf(verdict) : ''}`;
}

function tellLost({ node, stopping, released }: LiveAttemptSummary, leftMs: number): string {
  const when = leftMs >= 1000 ? `, in ${formatDuration(leftMs - (leftMs % 1000))} at the earliest` : '';
  const wayOut = `If the machine is gone, "berth retire ${node}" ends the wait.`;
  if (released)
    return `is over, but the node died before its output and results were stored: they arrive if the worker returns, and otherwise it is given up${when}. ${wayOut}`;
  const outlook = `it ${stopping ? 'is stopped' : 'goes on'} if the worker returns, and is given up once its lease has lapsed${when}`;
  return `may still run, though the node is dead: ${outlook}. ${wayOut}`;
}

export function tellAttempt(attempt: LiveAttemptSummary, nowMs: number): string {
  if (attempt.lapsesAtMs !== undefined)
    return `${titleOf(attempt)} ${tellLost(attempt, attempt.lapsesAtMs - nowMs)}`;
  if (attempt.released)
    return `${titleOf(attempt)} is over and holds nothing, but is still storing its output or results.`;
  if (attempt.stopping) return `${titleOf(attempt)} is being stopped (${attempt.stopping}).`;
  return `${titleOf(attempt)} is ${attempt.startedAtMs === undefined ? 'starting' : 'running'}.`;
}

export function tellJob({ state, tasks: { total, ...counts }, lost, failure }: JobSummary): string {
  const lead = {
    PENDING: 'The job is waiting',
    RUNNING: lost === counts.running ? 'The job is out of contact' : 'The job is running',
    SUCCEEDED: 'The job succeeded',
    FAILED: 'The job failed',
    CANCELLED: 'The job was cancelled',
  }[state];
  const tally = Object.entries(counts).flatMap(([name, count]) => (count > 0 ? `${count} ${name}` : []));
  const cause = failure ? `: task ${failure.task} on ${failure.node} ${fateOf(failure)}` : '';
  return `${lead}${total > 1 ? ` (${total} tasks: ${tally.join(', ')})` : ''}${cause}.${lost ? ` ${formatLost(lost)}.` : ''}`;
}

const EXCLUSIONS = { 'cannot-start': 'could not start', 'keeps-failing': 'kept failing' };

const timeOfDay = (atMs: number): string => `${new Date(atMs).toISOString().slice(11, 19)} UTC`;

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

export function tellGroup({ state, size, placed }: GroupSummary): string {
  return {
    PENDING: 'The group is waiting.',
    CREATED: 'The group is placed.',
    RESCHEDULING: `The group is being repaired: ${size - placed} of its ${size} bundles must be placed again.`,
    REMOVED: 'The group was removed.',
  }[state];
}
