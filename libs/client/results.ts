import type { EndedAttemptSummary, Results } from '#contracts';
import type { BerthClient } from './client.js';
import { readParts, type Hash } from './file-parts.js';
import type { CallOptions } from './transport.js';

/** What a task has left so far. With `kept` or `lost`, `stored` is from an earlier attempt. */
export interface TaskResults {
  task: number;
  stored?: NonNullable<Results['stored']> & { number: number };
  kept?: { node: string; path: string; untilMs: number; cause: string };
  lost?: string;
}

/**
 * A worker stores an archive, if need be an empty one, for every attempt that started from results. So an attempt that
 * names none never cancels the earlier ones: it did not run, or was not heard from.
 */
function afterAttempt(before: TaskResults, attempt: EndedAttemptSummary): TaskResults {
  const { task, number, node, results } = attempt;
  const { stored } = before;
  if (results?.stored) return { task, stored: { ...results.stored, number } };
  if (results?.kept) {
    const { forMs, ...kept } = results.kept;
    return { task, stored, kept: { ...kept, node, untilMs: attempt.recordedAtMs + forMs } };
  }
  if (results?.lost !== undefined) return { task, stored, lost: results.lost };
  if (attempt.startedAtMs === undefined) return before;
  const unheard = attempt.reason === 'NODE_LOST' || attempt.evidence !== undefined || stored !== undefined;
  const lost = unheard ? `attempt ${number} on ${node} did not deliver what it left` : undefined;
  return { ...before, lost };
}

/** From one task's ended attempts, oldest first. */
export function resultsAfter(task: number, attempts: readonly EndedAttemptSummary[]): TaskResults {
  return attempts.reduce(afterAttempt, { task });
}

/** The latest results of each of a job's tasks that has any, by index. It is for a job with a workdir. */
export async function listResults(
  client: Pick<BerthClient, 'endedAttempts'>,
  job: string,
  options?: CallOptions,
): Promise<TaskResults[]> {
  const tasks = new Map<number, TaskResults>();
  for await (const attempt of client.endedAttempts(job, options)) {
    const results = afterAttempt(tasks.get(attempt.task) ?? { task: attempt.task }, attempt);
    if (results.stored || results.kept || results.lost !== undefined) tasks.set(attempt.task, results);
    else tasks.delete(attempt.task);
  }
  return [...tasks.values()].sort((a, b) => a.task - b.task);
}

/** Stored results, as a .tar.gz. If the bytes do not match the digest, it throws after the last. Outside Node, give a `hash`. */
export function readResults(
  client: Pick<BerthClient, 'bytes'>,
  { job, task, digest }: { job: string; task: number; digest: string },
  { hash, ...options }: CallOptions & { hash?: Hash } = {},
): AsyncGenerator<Uint8Array> {
  return readParts(
    digest,
    (part) => client.bytes('results.read', { job, task, digest, part }, options),
    hash,
  );
}
