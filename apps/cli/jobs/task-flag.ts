import { BerthError, formatIndexes, indexesOf, type JobDetail } from '#contracts';

const TOLD_RANGES = 10;

/** Throws unless the job has the task that `--task` names. Its indexes need not count from 0. */
export function checkTask({ id, spec, tasks }: JobDetail, task: number | undefined): void {
  if (task === undefined) return;
  const indexes = indexesOf({ tasks: tasks.total, indexes: spec.indexes });
  if (!indexes.some(([start, end]) => start <= task && task < end))
    throw new BerthError(
      'invalid',
      `--task: ${id} has no task ${task}; it has ${formatIndexes(indexes, TOLD_RANGES)}`,
    );
}
