import { BerthError, type ByteCall, type WorkerByteName } from '#contracts';
import { retry, type Host } from '#runtime';
import { retryOfRefused } from '../core/index.js';
import type { ProcessTree } from './process-tree.js';

const WAIT_MS = 20_000;
const REFUSED = retryOfRefused("a task's input");

export type InputReader = Pick<ProcessTree, 'inputWanted' | 'writeInput' | 'fail' | 'ended'>;

const isDropped = (error: unknown): error is BerthError =>
  error instanceof BerthError && error.code === 'input-dropped';

/**
 * Feeds a task its standard input, as fast as it reads. Only the keeper knows how far that has got, so a restarted
 * worker goes on from the right byte. A task is never given an early end: without its input it waits, or fails.
 */
export async function feedInput(
  host: Host,
  bytes: ByteCall<WorkerByteName>,
  attempt: string,
  task: InputReader,
): Promise<void> {
  const retryIf = (error: unknown): boolean => !task.ended.aborted && !isDropped(error);
  try {
    for (let offset; (offset = await task.inputWanted()) !== undefined;) {
      const input = { attempt, offset, waitMs: WAIT_MS };
      const { result, body } = await retry(host, { ...REFUSED, retryIf }, () =>
        bytes('input.read', input, { signal: task.ended }),
      );
      if (body.length > 0 || result.ended) task.writeInput(offset, body, result.ended);
    }
  } catch (error) {
    if (!task.ended.aborted) task.fail(`cannot read its standard input: ${(error as Error).message}`);
  }
}
