// What `queue.list` tells of a job. It is asked of every job in the queue, many times a minute.
import { shapeOf, type QueueEntry, type QueueTerms } from '#contracts';
import { type Job, serialOf, waitsAhead } from '../entities.js';
import { IndexRanges } from '../jobs/index-ranges.js';
import { waitOf } from '../summaries.js';
import { statesOfLive } from '../task-list.js';

const RUNNING_IN_ENTRY = 500;

function waitingOf(job: Job): string | undefined {
  if (job.tasks.waitingCount + job.queuedAhead === 0) return undefined;
  if (job.spec.tasks === 1) return job.spec.indexes ?? '0';
  const waiting = new IndexRanges();
  for (const some of statesOfLive(job).PENDING ?? []) waiting.addAll(some);
  return waiting.size > 0 ? waiting.encode() : undefined;
}

function runningOf({ attempts }: Job, from: number): NonNullable<QueueEntry['running']> {
  const running = [];
  for (const attempt of attempts) {
    const { placed, startedAtMs, stopping, released } = attempt;
    const { task, number, node } = placed;
    if (task >= from && !waitsAhead(attempt))
      running.push({
        task,
        number,
        serial: serialOf(attempt),
        node,
        startedAtMs,
        stopping: stopping?.reason,
        released: released && (true as const),
      });
  }
  return running.sort((a, b) => a.task - b.task);
}

export function queueTermsOf({ project, owner, spec }: Job): QueueTerms {
  const { claims, ...demand } = spec.demand;
  const { priority, timeoutMs, maxRunning } = spec;
  return { project, owner, shape: shapeOf(spec), demand, priority, timeoutMs, maxRunning };
}

/** With its running tasks from an index on. The last entry has those that wait. */
export function queueEntriesOf(job: Job, terms: number, from: number): QueueEntry[] {
  const { id, submittedAtMs, spec } = job;
  const running = runningOf(job, from);
  const entries: QueueEntry[] = [];
  do {
    const some = running.length > 0 ? running.splice(0, RUNNING_IN_ENTRY) : undefined;
    const waiting = running.length === 0 ? waitingOf(job) : undefined;
    entries.push({
      id,
      name: spec.name,
      terms,
      waitsFor: waitOf(job),
      submittedAtMs,
      waiting,
      running: some,
    });
  } while (running.length > 0);
  return entries;
}
