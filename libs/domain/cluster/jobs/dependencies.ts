/**
 * What a task's outcome means for its job, and for the jobs that depend on it.
 *
 * A job with dependencies is submitted with all its tasks blocked. Each edge to a live parent is kept at both ends,
 * under its condition, and is looked at when the parent ends. An outcome of a single task visits only the dependents
 * that it can change. So a graph costs what its edges do, and nothing polls. One failure can cancel a chain of any
 * length, which is why outcomes are passed on through a list, and not by recursion. What is cancelled here has never
 * been placed, so there is nothing to stop.
 */
import { condition, edgesOf, type Cancellation, type Condition, type UnmetDependency } from '#contracts';
import type { Cluster } from '../cluster.js';
import type { Context, Decision } from '../decision.js';
import type { Job } from '../entities.js';
import type { IndexRanges } from './index-ranges.js';

type FinalState = UnmetDependency['root']['outcome'];

/** Tasks that have just got their final outcome. */
export interface Outcome {
  job: Job;
  tasks: IndexRanges;
  outcome: FinalState;
  /** Present when they were cancelled for a dependency. */
  root?: UnmetDependency['root'];
}

export function linkJob({ jobs }: Cluster, job: Job): void {
  for (const [name, id] of edgesOf(job.spec.dependencies)) {
    const parent = jobs.get(id);
    if (!parent) continue;
    ((job.parents ??= {})[name] ??= new Set()).add(parent);
    ((parent.dependents ??= {})[name] ??= new Set()).add(job);
  }
}

function removeEdge(from: Job, end: 'parents' | 'dependents', name: Condition, to: Job): void {
  const edges = from[end];
  if (!edges?.[name]?.delete(to) || edges[name].size > 0) return;
  edges[name] = undefined;
  if (condition.options.every((other) => !edges[other])) from[end] = undefined;
}

export function unlinkJob(job: Job): void {
  for (const name of job.parents || job.dependents ? condition.options : []) {
    for (const parent of job.parents?.[name] ?? []) removeEdge(parent, 'dependents', name, job);
    for (const dependent of job.dependents?.[name] ?? []) removeEdge(dependent, 'parents', name, job);
  }
}

/** Whether the job was cancelled whole, and not for its own failures. */
export function wasStopped(cancellation: Cancellation | undefined): boolean {
  return !!cancellation && !cancellation.partial && cancellation.reason !== 'max-failures';
}

/** Tasks that were cancelled because others failed, or alone, do not hide a failure. */
export function finalStateOf(
  { failed, cancelled }: { failed: number; cancelled: number },
  cancellation: Cancellation | undefined,
): FinalState {
  if (failed > 0) return wasStopped(cancellation) && cancelled > 0 ? 'CANCELLED' : 'FAILED';
  return cancelled > 0 ? 'CANCELLED' : 'SUCCEEDED';
}

/** The parent that a task was last seen to wait for, and those after it. */
interface Search {
  parent: Job | undefined;
  rest: Iterator<Job, undefined>;
}

/** By task, for jobs that follow more than a few parents index by index. */
const searches = new WeakMap<Job, Map<number, Search>>();
const FEW_PARENTS = 8;

/**
 * Whether a parent's task of this index has yet to end. Asking each parent at each success would cost their square.
 * A task that has ended stays so, and so the search goes on where it stopped. That changes no answer.
 */
function awaitsAny(job: Job, parents: Set<Job>, task: number): boolean {
  const ofJob = searches.get(job) ?? new Map<number, Search>();
  const search = ofJob.get(task) ?? { parent: undefined, rest: parents.values() };
  const isUnfinished = ({ tasks }: Job): boolean =>
    ['waiting', 'running'].includes(tasks.stateOf(task) ?? '');
  search.parent ??= search.rest.next().value;
  while (search.parent && !isUnfinished(search.parent)) search.parent = search.rest.next().value;
  if (search.parent) searches.set(job, ofJob.set(task, search));
  else ofJob.delete(task);
  return search.parent !== undefined;
}

/** Unblocks those of the tasks that no live parent holds back. What the others made impossible is already cancelled. */
export function* unblockIfReady(job: Job, among = job.tasks.all): Decision {
  const { parents = {}, tasks } = job;
  if (!tasks.blocked?.size || parents.after?.size || parents.afterAny?.size || parents.afterFailed?.size)
    return;
  let ready = tasks.blocked.intersect(among);
  const [task = 0] = ready;
  const { afterEach } = parents;
  if (ready.size === 1 && afterEach && afterEach.size > FEW_PARENTS && awaitsAny(job, afterEach, task))
    return;
  for (const parent of afterEach ?? []) {
    ready = ready.without(parent.tasks.unfinished(ready));
    if (ready.size === 0) return;
  }
  if (ready.size === 0) return;
  const some = ready.size < tasks.blocked.size ? ready.encode() : undefined;
  yield { type: 'job.unblocked', data: { job: job.id, project: job.project, tasks: some } };
}

/** Cancels the job, or under `afterEach` those of its tasks that are among these. Gives what is to be passed on. */
export function* cancelBlocked(
  job: Job,
  dependency: UnmetDependency,
  among = job.tasks.all,
): Decision<Outcome[]> {
  const tasks = job.tasks.blocked?.intersect(among);
  if (!tasks?.size) return [];
  const data = { job: job.id, project: job.project, reason: 'dependency', dependency } as const;
  if (tasks.size === job.spec.tasks || dependency.condition !== 'afterEach')
    yield { type: 'job.cancelling', data };
  else yield { type: 'task.cancelling', data: { tasks: tasks.encode(), ...data } };
  return [{ job, tasks, outcome: 'CANCELLED', root: dependency.root }];
}

function* tellDependents({ job, tasks, outcome, root }: Outcome, next: Outcome[]): Decision {
  const { dependents } = job;
  if (!dependents || tasks.size === 0) return;
  if (outcome === 'SUCCEEDED') {
    for (const dependent of dependents.afterEach ?? []) yield* unblockIfReady(dependent, tasks);
    return;
  }
  const unmet = (name: Condition): UnmetDependency => ({
    job: job.id,
    condition: name,
    root: root ?? { job: job.id, outcome },
  });
  for (const dependent of dependents.after ?? [])
    next.push(...(yield* cancelBlocked(dependent, unmet('after'))));
  for (const dependent of dependents.afterEach ?? [])
    next.push(...(yield* cancelBlocked(dependent, unmet('afterEach'), tasks)));
}

function* endJob(job: Job, next: Outcome[]): Decision {
  const { id, project, failure, cancellation, dependents = {} } = job;
  const tasks = job.tasks.counts();
  const state = finalStateOf(tasks, cancellation);
  yield { type: 'job.ended', data: { job: id, project, state, tasks, failure } };
  const root = cancellation?.dependency?.root ?? { job: id, outcome: state };
  for (const dependent of tasks.failed === 0 ? (dependents.afterFailed ?? []) : [])
    next.push(...(yield* cancelBlocked(dependent, { job: id, condition: 'afterFailed', root })));
}

/** Ends the job if these were its last tasks, and so on for every job that this cancels. */
export function* passOn({ cluster }: Context, ...outcomes: Outcome[]): Decision {
  const ended: Job[] = [];
  const lastOf = new Map(outcomes.map((it) => [it.job, it]));
  for (let at = 0; at < outcomes.length; at++) {
    const current = outcomes[at] as Outcome;
    const next: Outcome[] = [];
    const { job } = current;
    yield* tellDependents(current, next);
    // A job ends only once its dependents have heard of all its tasks.
    if (lastOf.get(job) === current && job.tasks.isDone && cluster.jobs.has(job.id)) {
      yield* endJob(job, next);
      if (job.dependents) ended.push(job);
    }
    for (const outcome of next) lastOf.set(outcome.job, outcome);
    for (const outcome of next) outcomes.push(outcome);
  }
  // Only now is every task cancelled that one of these outcomes rules out.
  for (const { dependents } of ended)
    for (const name of ['after', 'afterAny', 'afterFailed'] as const)
      for (const dependent of dependents?.[name] ?? []) yield* unblockIfReady(dependent);
}
