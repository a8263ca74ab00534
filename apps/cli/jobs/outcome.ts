import { constants } from 'node:os';
import { own, type EndedAttempt, type Ending, type JobSummary } from '#contracts';
import { EXIT } from '../output/errors.js';
import { formatExactBytes } from '../output/format.js';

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

export function causeOf({ reason, signal, exitCode }: Ending): string {
  switch (reason) {
    case 'EXITED':
      return signal ? `was killed by ${signal}` : `exited with code ${exitCode}`;
    case 'OOM':
      return 'was killed for memory';
    case 'TIMEOUT':
      return 'timed out';
    case 'START_FAILED':
      return 'could not start';
    case 'NODE_LOST':
      return 'was lost';
    case 'DRAINED':
      return 'was stopped by a drain';
    case 'GROUP_MOVED':
      return 'was stopped to move its group';
    case 'GANG_STOPPED':
      return 'was stopped with its gang';
    default:
      return `was stopped (${reason})`;
  }
}

export function describeEnding(ending: Ending & { node: string }): string {
  return `${causeOf(ending)} on ${ending.node}${ending.message ? `: ${ending.message}` : ''}`;
}

export function describeOutcome({ id, state, tasks, failure }: JobSummary): string {
  const outcome = `${id} ${state === 'CANCELLED' ? 'was cancelled' : state.toLowerCase()}`;
  if (state !== 'FAILED' || !failure) return outcome;
  const subject =
    tasks.total > 1 ? `${tasks.failed} of ${tasks.total} tasks failed; task ${failure.task}` : 'it';
  return `${outcome}: ${subject} ${describeEnding(failure)}`;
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
