// What people do to a job that was submitted: change, hold, release, requeue and cancel it.
import {
  changeDemand,
  formatBytes,
  resourceChange,
  type Checked,
  type IndexRange,
  type JobSpec,
  type ResourceChange,
} from '#contracts';
import { checkSize, reject, type Context, type Decision } from '../decision.js';
import { Definitions } from '../definitions.js';
import { type Attempt, holdsRoom, isCancelled, type Job, referenceTo, withGangs } from '../entities.js';
import { cancelJob, enforceMaxFailures, stopAttempts } from './end.js';
import { IndexRanges, tellTasks } from './index-ranges.js';
import { checkGroup } from './submit.js';
import { isSuccess, stoppingEnding } from './verdict.js';
import { recall } from '../queue/queue-ahead.js';

/** The tasks that a command names, which the job must have. */
export function tasksNamed(
  job: { id: string; tasks: { all: IndexRanges } },
  ranges: readonly IndexRange[],
): IndexRanges {
  const named = IndexRanges.of(ranges);
  const [stranger] = named.without(job.tasks.all);
  if (stranger !== undefined)
    reject('invalid', `tasks: ${job.id} has no task ${stranger}; it has ${tellTasks(job.tasks.all)}`);
  return named;
}

/** The attempts of the tasks that a command names, or else of all, among which some must be running. */
export function attemptsNamed(
  job: Job,
  ranges: readonly IndexRange[] | undefined,
  isRunning: (attempt: Attempt) => boolean,
): Attempt[] {
  const named = ranges ? tasksNamed(job, ranges) : job.tasks.all;
  const running = [...job.attempts].filter((attempt) => named.has(attempt.placed.task) && isRunning(attempt));
  if (running.length === 0)
    reject('not-running', `${ranges ? 'none of these tasks' : 'no task'} of ${job.id} is running`);
  return running;
}

export function changesResources(change: ResourceChange): boolean {
  return resourceChange.keyof().options.some((field) => change[field] !== undefined);
}

/** The spec with other resources, or the very same one if the change names none. */
export function withResources(
  definitions: Definitions,
  project: string,
  spec: JobSpec,
  change: ResourceChange,
): JobSpec {
  if (!changesResources(change)) return spec;
  if (change.gpu === 0 && (change.gpuModel || change.gpuMemory))
    reject('invalid', 'gpu: is 0, but a GPU model or memory is asked for');
  const demand = definitions.resolve(project, changeDemand(spec.demand, change));
  if (change.maxMemory !== undefined && !demand.memoryBytes)
    reject('invalid', 'maxMemory: needs memory, the amount to start from');
  if ((change.maxMemory ?? Infinity) < demand.memoryBytes)
    reject('invalid', `maxMemory: must be at least the job's memory, ${formatBytes(demand.memoryBytes)}`);
  // Memory that is asked for outright lifts an earlier ceiling with it.
  const ceiling = change.maxMemory ?? spec.maxMemoryBytes;
  const changed = { ...spec, demand, maxMemoryBytes: ceiling && Math.max(ceiling, demand.memoryBytes) };
  checkSize('the job', changed);
  checkGroup(definitions, project, changed);
  return changed;
}

function refuseIfCancelled(job: Job): void {
  if (job.cancelPosition !== undefined) reject('job-ended', `${job.id} is being cancelled`);
}

export function* updateJob(context: Context, job: Job, update: Omit<Checked<'job.update'>, 'job'>): Decision {
  const { id, project, spec } = job;
  refuseIfCancelled(job);
  for (const field of ['maxRunning', 'maxFailures'] as const)
    if (spec.gang && update[field])
      reject('invalid', `${field}: ${id} is a gang, whose tasks run and fail together`);
  const definitions = new Definitions(context);
  if (update.priority !== undefined) definitions.tree.checkPriority(project, update.priority);
  if (update.timeout !== undefined) definitions.tree.checkTimeout(project, update.timeout || Infinity);
  const next = withResources(definitions, project, spec, update);
  const isNewDemand = JSON.stringify(next.demand) !== JSON.stringify(spec.demand);
  if (isNewDemand && job.tasks.waitingCount === 0)
    reject('not-waiting', `no task of ${id} waits, and one that runs keeps its resources`);
  const ifNew = (value: number | undefined, before = 0): number | undefined =>
    value === before ? undefined : value;
  const changes = {
    priority: ifNew(update.priority, spec.priority),
    maxRunning: ifNew(update.maxRunning, spec.maxRunning),
    maxFailures: ifNew(update.maxFailures, spec.maxFailures),
    timeoutMs: ifNew(update.timeout, spec.timeoutMs),
    demand: isNewDemand ? next.demand : undefined,
    maxMemoryBytes: ifNew(next.maxMemoryBytes, spec.maxMemoryBytes),
  };
  if (Object.values(changes).every((value) => value === undefined)) return;
  yield { type: 'job.updated', data: { job: id, project, ...changes } };
  yield* recall(job.attempts, 'update');
  yield* enforceMaxFailures(context, job);
}

export function* holdJob(job: Job): Decision {
  refuseIfCancelled(job);
  if (!job.held) yield { type: 'job.held', data: { job: job.id, project: job.project } };
  yield* recall(job.attempts, 'hold');
}

export function* releaseJob(job: Job): Decision {
  if (job.held) yield { type: 'job.released', data: { job: job.id, project: job.project } };
}

/** Gives how many tasks will run again. A gang does so whole. */
export function* requeueJob(context: Context, job: Job, ranges?: readonly IndexRange[]): Decision<number> {
  refuseIfCancelled(job);
  if (job.spec.atMostOnce) reject('invalid', `job: ${job.id} is at most once, so it never runs again`);
  const first = stoppingEnding(job);
  if (first && isSuccess(first)) reject('not-running', `${job.id} is ending, since its leader has succeeded`);
  const mayRunAgain = (attempt: Attempt): boolean =>
    holdsRoom(attempt) && !isCancelled(job, attempt.placed.task);
  const attempts = [...withGangs(attemptsNamed(job, ranges, mayRunAgain))].filter(mayRunAgain);
  const causePosition = context.cluster.position + 1;
  for (const attempt of attempts)
    if (attempt.requeuedAt === undefined) yield { type: 'attempt.requeued', data: referenceTo(attempt) };
  // One that is being stopped keeps the time that it was given.
  const unstopped = attempts.filter(({ stopping }) => !stopping);
  yield* stopAttempts(context, unstopped, { reason: 'REQUEUED', causePosition });
  return attempts.length;
}

export function* requestCancel(
  context: Context,
  job: Job,
  { tasks: ranges, force, note }: Omit<Checked<'job.cancel'>, 'job'>,
): Decision {
  const named = ranges && tasksNamed(job, ranges);
  const tasks = named && named.size < job.spec.tasks ? named : undefined;
  if (tasks && job.spec.gang)
    reject('invalid', `tasks: ${job.id} is a gang, whose tasks end together; cancel the whole job`);
  yield* cancelJob(context, job, { reason: 'requested', note, tasks, force });
}
