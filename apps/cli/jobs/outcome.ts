import { constants } from 'node:os';
import type { BerthClient } from '#client';
import {
  formatTally,
  own,
  tellCancellation,
  tellEnding,
  type EndedAttempt,
  type JobSummary,
  type RelatedJob,
} from '#contracts';
import { EXIT } from '../output/errors.js';
import { formatExactBytes } from '../output/format.js';
import { plain } from '../output/print.js';
import { askWhy } from './watch.js';

/** As `timeout` and shells have them. */
const TIMED_OUT = 124;
export const CANNOT_EXECUTE = 126;
export const NOT_FOUND = 127;

export function signalExitCode(signal: string): number {
  return 128 + (own<number>(constants.signals, signal) ?? 0);
}

export function exitCodeOf({ state, failure }: JobSummary): number {
  if (state === 'SUCCEEDED') return 0;
  if (state !== 'FAILED' || !failure) return EXIT.failure;
  if (failure.reason === 'TIMEOUT') return TIMED_OUT;
  if (failure.reason === 'START_FAILED')
    return /ENOENT|not found|no such|does not exist/i.test(failure.message ?? '')
      ? NOT_FOUND
      : CANNOT_EXECUTE;
  // A failed job must not look like a success, whatever code its process chose.
  return failure.signal ? signalExitCode(failure.signal) : (failure.exitCode ?? 0) & 255 || EXIT.failure;
}

/** One line, from the job alone. `related` gives names to the jobs that its cancellation mentions. */
export function describeOutcome(job: JobSummary, related?: RelatedJob[]): string {
  const { id, state, tasks, failure, cancellation, retryOf } = job;
  if (state === 'SUCCEEDED') return `${id} succeeded`;
  if (state === 'CANCELLED') {
    if (cancellation?.partial) return `${id} ended with cancelled tasks (${formatTally(tasks)})`;
    return plain(`${id} was cancelled${cancellation ? ` ${tellCancellation(cancellation, related)}` : ''}`);
  }
  const limit = cancellation?.reason === 'max-failures' ? ', and was stopped by --max-failures' : '';
  const tally = tasks.total > 1 ? ` (${formatTally(tasks)})` : '';
  if (!failure) return `${id} ${state.toLowerCase()}${limit}${tally}`;
  const subject =
    (retryOf?.originalTasks ?? tasks.total) > 1 || failure.task > 0 ? `task ${failure.task}` : 'it';
  return `${id} failed${limit}${tally}: ${subject} ${tellEnding(failure)}`;
}

/** With every cause of an array's failures, and the names of dependencies, if the cluster answers at once. */
export async function explainOutcome(client: BerthClient, job: JobSummary): Promise<string> {
  const { id, state, tasks, cancellation } = job;
  const hasMore = state !== 'SUCCEEDED' && (tasks.total > 1 || cancellation?.dependency);
  const { failures = [], related, next = [] } = (hasMore && (await askWhy(client, id))) || {};
  if (failures.length === 0) return describeOutcome(job, related);
  const steps = next.filter(({ command }) => /^berth (tasks|retry) /.test(command));
  return [
    describeOutcome({ ...job, failure: undefined }, related),
    ...failures.map(({ summary }) => `  ${summary}`),
    ...steps.map(({ command, purpose }) => `  To ${purpose}: ${command}`),
  ]
    .map(plain)
    .join('\n');
}

/** For an attempt that has `lostOutputBytes`. */
export function describeLoss({ node, task, number, lostOutputBytes = 0, message }: EndedAttempt): string {
  const what = `${formatExactBytes(lostOutputBytes)} of the output of task ${task}, attempt ${number}`;
  return `${node} could not keep ${what}${message ? `: ${message}` : ''}`;
}

/** Why the output that an attached run received is not all that its job wrote, if it is not. */
export function describeShortfall(
  { delivery = {} }: Pick<JobSummary, 'delivery'>,
  { receivedBytes, missingBytes }: { receivedBytes: number; missingBytes: number },
  firstLoss?: EndedAttempt,
): string | undefined {
  const { outputBytes = 0, lostOutputBytes = 0 } = delivery;
  const bytes = Math.max(missingBytes, lostOutputBytes, outputBytes - receivedBytes);
  if (bytes === 0) return undefined;
  const causes = firstLoss ? [describeLoss(firstLoss)] : [];
  if (missingBytes > lostOutputBytes) causes.push("some was cut at the cluster's limit before it was read");
  else if (bytes > lostOutputBytes || !firstLoss) causes.push('some never reached the cluster');
  return `its output is incomplete, by ${formatExactBytes(bytes)}: ${causes.join('; ')}`;
}
