// Slurm's words for the state of a job, and for why it is in that.
import type { JobSummary, TaskSummary } from '#client';
import { own } from '#contracts';
import { refuse } from '../messages.js';

// prettier-ignore
export const STATE_CODES: Record<string, string> = {
  PENDING: 'PD', RUNNING: 'R', COMPLETING: 'CG', COMPLETED: 'CD', CANCELLED: 'CA', FAILED: 'F', TIMEOUT: 'TO',
  OUT_OF_MEMORY: 'OOM', NODE_FAIL: 'NF',
  // No job is ever in these, but tools ask for them.
  BOOT_FAIL: 'BF', CONFIGURING: 'CF', DEADLINE: 'DL', PREEMPTED: 'PR', REQUEUED: 'RQ', REQUEUE_FED: 'RF', REQUEUE_HOLD: 'RH',
  RESIZING: 'RS', RESV_DEL_HOLD: 'RD', REVOKED: 'RV', SIGNALING: 'SI', SPECIAL_EXIT: 'SE', STAGE_OUT: 'SO', STOPPED: 'ST', SUSPENDED: 'S',
};
/** For how long squeue can list a job that has ended. */
export const MIN_JOB_AGE_MS = 300_000;
export const LIVE_STATES = ['PENDING', 'RUNNING', 'COMPLETING'];

const FAILURES: Record<string, string> = {
  TIMEOUT: 'TIMEOUT',
  OOM: 'OUT_OF_MEMORY',
  NODE_LOST: 'NODE_FAIL',
  DRAINED: 'NODE_FAIL',
};
export const WAITS = {
  release: 'JobHeldUser',
  dependencies: 'Dependency',
  'max-running': 'JobArrayTaskLimit',
  backoff: 'BeginTime',
};
const FAILURE_REASONS: Record<string, string> = {
  TIMEOUT: 'TimeLimit',
  OOM: 'OutOfMemory',
  NODE_LOST: 'NodeDown',
  EXITED: 'NonZeroExitCode',
  START_FAILED: 'JobLaunchFailure',
};

export type Ending = Pick<TaskSummary, 'reason' | 'signal'> & { exitCode?: number | null };

/** Full names, from names or codes in any case. */
export function statesNamed(typed: readonly string[]): string[] {
  return typed.flatMap((word) => {
    const wanted = word.toUpperCase();
    const found = Object.keys(STATE_CODES).filter((state) =>
      ['ALL', state, STATE_CODES[state]].includes(wanted),
    );
    return found.length > 0
      ? found
      : refuse(`${JSON.stringify(word)} is not a job's state, such as PENDING or R`);
  });
}

export function outcomeOf(
  state: JobSummary['state'],
  ending: Ending | undefined,
): { state: string; reason: string; ending?: Ending } {
  const reason = ending?.reason ?? '';
  if (state !== 'FAILED')
    return { state: state === 'SUCCEEDED' ? 'COMPLETED' : state, reason: 'None', ending };
  return { state: own(FAILURES, reason) ?? 'FAILED', reason: own(FAILURE_REASONS, reason) ?? 'None', ending };
}
