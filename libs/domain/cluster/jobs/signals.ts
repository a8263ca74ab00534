import type { Checked, Result } from '#contracts';
import { reject, type Decision } from '../decision.js';
import { referenceTo, type Job } from '../entities.js';
import { tasksNamed } from './change.js';

/** Whether the actor may is for the caller to check. */
export function* signalJob(
  job: Job,
  { signal, tasks }: Omit<Checked<'job.signal'>, 'job'>,
): Decision<Result<'job.signal'>> {
  const named = tasks ? tasksNamed(job, tasks) : job.tasks.all;
  const running = [...job.attempts].filter(
    ({ placed, startedAtMs, released }) => named.has(placed.task) && startedAtMs !== undefined && !released,
  );
  if (running.length === 0)
    reject(
      'not-running',
      tasks ? `none of these tasks of ${job.id} is running` : `no task of ${job.id} is running`,
    );
  for (const attempt of running)
    yield { type: 'attempt.signalled', data: { signal, ...referenceTo(attempt) } };
  return { tasks: running.length };
}
