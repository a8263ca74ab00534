import {
  formatBytes,
  formatDuration,
  type EndedAttemptSummary,
  type Ending,
  type GroupSummary,
  type JobSummary,
  type LiveAttemptSummary,
  type PlacedAttempt,
  type Verdict,
} from '#contracts';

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
    cpuMs,
    peakMemoryBytes,
    resources,
    causePosition,
    position,
    verdict,
  } = ended;
  const figures = [
    startedAtMs !== undefined &&
      endedAtMs !== undefined &&
      `ran ${formatDuration(Math.max(0, endedAtMs - startedAtMs))}`,
    cpuMs !== undefined && `CPU time ${formatDuration(cpuMs)}`,
    peakMemoryBytes && `peak memory ${formatBytes(peakMemoryBytes)}`,
    resources.memoryBytes && `reserved ${formatBytes(resources.memoryBytes)}`,
    `${reason} at position ${position}, caused at ${causePosition}`,
  ];
  return `${titleOf(ended)} ${fateOf(ended)}: ${figures.filter(Boolean).join(', ')}.${verdict ? sequelOf(verdict) : ''}`;
}

export function tellAttempt(attempt: LiveAttemptSummary): string {
  if (attempt.stopping) return `${titleOf(attempt)} is being stopped (${attempt.stopping}).`;
  return `${titleOf(attempt)} is ${attempt.startedAtMs === undefined ? 'starting' : 'running'}.`;
}

export function tellJob({ state, tasks: { total, ...counts }, failure }: JobSummary): string {
  const lead = {
    PENDING: 'The job is waiting',
    RUNNING: 'The job is running',
    SUCCEEDED: 'The job succeeded',
    FAILED: 'The job failed',
    CANCELLED: 'The job was cancelled',
  }[state];
  const tally = Object.entries(counts).flatMap(([name, count]) => (count > 0 ? `${count} ${name}` : []));
  const cause = failure ? `: task ${failure.task} on ${failure.node} ${fateOf(failure)}` : '';
  return `${lead}${total > 1 ? ` (${total} tasks: ${tally.join(', ')})` : ''}${cause}.`;
}

export function tellGroup({ state, size, placed }: GroupSummary): string {
  return {
    PENDING: 'The group is waiting.',
    CREATED: 'The group is placed.',
    RESCHEDULING: `The group is being repaired: ${size - placed} of its ${size} bundles must be placed again.`,
    REMOVED: 'The group was removed.',
  }[state];
}
