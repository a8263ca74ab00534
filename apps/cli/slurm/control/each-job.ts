import type { BerthClient } from '#client';
import { BerthError } from '#contracts';
import { clientFor, findTargets, type Target } from '../job-ids.js';
import { say } from '../messages.js';

/** Acts on each job, though others are refused, and gives the exit code. */
export async function forEachTarget(
  targets: readonly Target[],
  act: (target: Target) => Promise<unknown>,
): Promise<number> {
  let exitCode = 0;
  for (const target of targets) {
    try {
      if (target.step !== undefined)
        throw new BerthError('invalid', 'is not supported for a step: signal its srun');
      await act(target);
    } catch (error) {
      if (!(error instanceof BerthError) || error.retryable) throw error;
      say(`error: job ${target.typed}: ${error.message}`);
      exitCode = 1;
    }
  }
  return exitCode;
}

/** A command that stops or signals the job that it runs in is hit itself, and its caller would take that for a failure. */
export function outlastOwnSignal(signal = 'TERM'): void {
  if (process.env.BERTH_JOB_ID && !/^(KILL|STOP)$/.test(signal)) process.on(`SIG${signal}`, () => undefined);
}

/** Says which ids stand for no job. */
export async function targetsNamed(
  ids: readonly string[],
): Promise<{ client: BerthClient; targets: Target[]; exitCode: number }> {
  const client = clientFor(ids);
  const { targets, unknown } = await findTargets(client, ids);
  for (const id of unknown) say(`error: Invalid job id specified: no job has the id ${id}`);
  return { client, targets, exitCode: Number(unknown.length > 0) };
}
