import { constants } from 'node:os';
import { own, type Failure, type JobSummary } from '#contracts';
import { EXIT } from '../output/errors.js';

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

function causeOf({ reason, signal, exitCode }: Failure): string {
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
    default:
      return `was stopped (${reason})`;
  }
}

export function describeOutcome({ id, state, tasks, failure }: JobSummary): string {
  const outcome = `${id} ${state === 'CANCELLED' ? 'was cancelled' : state.toLowerCase()}`;
  if (state !== 'FAILED' || !failure) return outcome;
  const subject =
    tasks.total > 1 ? `${tasks.failed} of ${tasks.total} tasks failed; task ${failure.task}` : 'it';
  const message = failure.message ? `: ${failure.message}` : '';
  return `${outcome}: ${subject} ${causeOf(failure)} on ${failure.node}${message}`;
}
