// What a job that is being submitted makes of the present state of its parents, live or ended.
import {
  BerthError,
  condition,
  edgesOf,
  indexesOf,
  type Cancellation,
  type Condition,
  type Dependencies,
  type JobSpec,
  type UnmetDependency,
} from '#contracts';
import { reject, type Context, type Decision } from '../decision.js';
import type { Job } from '../entities.js';
import { cancelBlocked, finalStateOf, passOn, unblockIfReady, type Outcome } from './dependencies.js';
import { IndexRanges } from './index-ranges.js';

/** What is known of a job's tasks. A `Job` is one, and stays one when it has left the cluster. */
export interface JobOutcomes {
  readonly id: string;
  readonly position: number;
  readonly spec: Pick<JobSpec, 'retryOf'>;
  readonly cancellation: Cancellation | undefined;
  readonly tasks: {
    readonly all: IndexRanges;
    readonly failed: IndexRanges;
    readonly cancelled: IndexRanges;
  };
}

/** The jobs that a command's references stand for, as its caller sees them, or why one stands for none. */
export type Parents = ReadonlyMap<string, JobOutcomes | BerthError>;

export const NO_PARENTS: Parents = new Map();

/** The same for a job and all its retries. */
export function originalOf({ id, spec }: Pick<JobOutcomes, 'id' | 'spec'>): string {
  return spec.retryOf?.original ?? id;
}

export function parentNamed(parents: Parents, name: Condition, reference: string): JobOutcomes {
  const found =
    parents.get(reference) ?? new BerthError('unknown-job', `no job has the id or name ${reference}`);
  return found instanceof BerthError ? reject(found.code, `${name}: ${found.message}`) : found;
}

/** The parents of a new job, as far as they must be known to check it. */
type Outline = Pick<JobOutcomes, 'id' | 'spec'> & { tasks: Pick<JobOutcomes['tasks'], 'all'> };

/** Each task must have one to follow in every parent, or in a retry of it that is listed too. */
export function checkEach(spec: JobSpec, parents: readonly Outline[]): void {
  if (parents.length === 0) return;
  const own = IndexRanges.of(indexesOf(spec));
  const unmatched = new Map<string, { id: string; tasks: IndexRanges }>();
  for (const parent of parents) {
    const { id = parent.id, tasks = own } = unmatched.get(originalOf(parent)) ?? {};
    unmatched.set(originalOf(parent), { id, tasks: tasks.without(parent.tasks.all) });
  }
  for (const { id, tasks } of unmatched.values()) {
    const [first] = tasks;
    if (first !== undefined)
      reject('invalid', `afterEach: ${id} has no task ${first} for this job's to follow`);
  }
}

/** With ids in place of references, each once. */
export function dependenciesOn(
  references: Dependencies | undefined,
  idOf: (name: Condition, reference: string) => string,
): Dependencies | undefined {
  const lists = condition.options.flatMap((name) => {
    const ids = references?.[name]?.map((reference) => idOf(name, reference));
    return ids ? [[name, [...new Set(ids)]] as const] : [];
  });
  return references && Object.fromEntries(lists);
}

/** The tasks of each parent that did not succeed, less those that a later retry among the parents runs again. */
function* unsuccessful(
  parents: JobOutcomes[],
): Generator<[JobOutcomes, IndexRanges, 'FAILED' | 'CANCELLED']> {
  const retries = new Map<string, IndexRanges[]>();
  for (const parent of parents.sort((a, b) => b.position - a.position)) {
    const later = retries.get(originalOf(parent)) ?? [];
    const standing = (tasks: IndexRanges): IndexRanges =>
      later.reduce((rest, set) => rest.without(set), tasks);
    const [failed, cancelled] = [standing(parent.tasks.failed), standing(parent.tasks.cancelled)];
    if (failed.size > 0) yield [parent, failed, 'FAILED'];
    if (cancelled.size > 0) yield [parent, cancelled, 'CANCELLED'];
    if (parent.spec.retryOf) retries.set(originalOf(parent), [...later, parent.tasks.all]);
  }
}

function unmet(
  { id, cancellation }: JobOutcomes,
  name: Condition,
  outcome: UnmetDependency['root']['outcome'],
): UnmetDependency {
  const inherited = outcome === 'CANCELLED' ? cancellation?.dependency?.root : undefined;
  return { job: id, condition: name, root: inherited ?? { job: id, outcome } };
}

/** For a job that was just submitted: cancels what its parents have already ruled out, and unblocks what is free. */
export function* meetParents(context: Context, job: Job, byId: (id: string) => JobOutcomes): Decision {
  const under = (name: Condition): JobOutcomes[] => job.spec.dependencies?.[name]?.map(byId) ?? [];
  const outcomes: Outcome[] = [];
  for (const [parent, , outcome] of unsuccessful(under('after')))
    outcomes.push(...(yield* cancelBlocked(job, unmet(parent, 'after', outcome))));
  for (const parent of under('afterFailed')) {
    if (context.cluster.jobs.has(parent.id) || parent.tasks.failed.size > 0) continue;
    const outcome = finalStateOf({ failed: 0, cancelled: parent.tasks.cancelled.size }, parent.cancellation);
    outcomes.push(...(yield* cancelBlocked(job, unmet(parent, 'afterFailed', outcome))));
  }
  for (const [parent, tasks, outcome] of unsuccessful(under('afterEach')))
    outcomes.push(...(yield* cancelBlocked(job, unmet(parent, 'afterEach', outcome), tasks)));
  yield* passOn(context, ...outcomes);
  yield* unblockIfReady(job);
}

/** The references of all these jobs. */
export function referencesOf(specs: Iterable<Pick<JobSpec, 'dependencies'>>): Set<string> {
  const references = new Set<string>();
  for (const { dependencies } of specs)
    for (const [, parent] of edgesOf(dependencies)) references.add(parent);
  return references;
}
