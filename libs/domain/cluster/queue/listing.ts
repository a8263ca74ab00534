import { shapeOf, type QueuedJob } from '#contracts';
import type { Job } from '../entities.js';
import { IndexRanges } from '../jobs/index-ranges.js';
import { summarizeAttempt, waitOf } from '../summaries.js';
import { statesOfLive } from '../task-list.js';

const RUNNING_IN_ENTRY = 500;

function waitingOf(job: Job): string | undefined {
  if (job.tasks.waitingCount === 0) return undefined;
  if (job.spec.tasks === 1) return job.spec.indexes ?? '0';
  const waiting = new IndexRanges();
  for (const some of statesOfLive(job).PENDING ?? []) waiting.addAll(some);
  return waiting.encode();
}

/** What `queue.list` tells of a job, with its running tasks from an index on. The last entry has those that wait. */
export function* queueEntriesOf(job: Job, from: number): Generator<QueuedJob> {
  const { id, project, owner, submittedAtMs, spec } = job;
  const { name, demand, priority, timeoutMs, maxRunning } = spec;
  const attempts = [...job.attempts].filter(({ placed }) => placed.task >= from);
  attempts.sort((a, b) => a.placed.task - b.placed.task);
  do {
    const running = attempts.splice(0, RUNNING_IN_ENTRY).map((attempt) => {
      const { task, number, serial, node, startedAtMs, stopping, released } = summarizeAttempt(attempt);
      return { task, number, serial, node, startedAtMs, stopping, released };
    });
    yield {
      id,
      name,
      project,
      owner,
      shape: shapeOf(spec),
      waitsFor: waitOf(job),
      submittedAtMs,
      demand: demand.claims ? { ...demand, ...{ claims: undefined } } : demand,
      priority,
      timeoutMs,
      maxRunning,
      waiting: attempts.length === 0 ? waitingOf(job) : undefined,
      running: running.length > 0 ? running : undefined,
    };
  } while (attempts.length > 0);
}
