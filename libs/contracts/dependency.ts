import { z } from 'zod';
import { LIMITS } from './limits.js';
import { instantMs, text } from './names.js';

/**
 * What a job needs of a parent. `after`: all its tasks succeed. `afterAny`: it ends. `afterFailed`: it ends with a
 * task that failed. `afterEach`: each task waits only for the success of the parent's task of the same index.
 */
export const condition = z.enum(['after', 'afterAny', 'afterFailed', 'afterEach']);
export type Condition = z.infer<typeof condition>;

/** The parents under each condition. All of them must be met. */
export const dependencies = z.partialRecord(condition, z.array(z.string()));
export type Dependencies = z.infer<typeof dependencies>;

/** A job's id, its name, or the start of its id. */
export const jobReference = text(253).min(1);

const parents = z
  .union(
    [jobReference, z.array(jobReference).max(LIMITS.parents, `must name at most ${LIMITS.parents} jobs`)],
    "expected a job's id or name, or a list of them",
  )
  .optional();

export const dependencyFields = {
  after: parents,
  afterAny: parents,
  afterFailed: parents,
  afterEach: parents,
};

export function dependenciesOf(
  fields: Partial<Record<Condition, string | string[]>>,
): Dependencies | undefined {
  const lists = condition.options.map((name) => [name, [fields[name] ?? []].flat()] as const);
  const given = lists.filter(([, list]) => list.length > 0);
  return given.length > 0 ? Object.fromEntries(given) : undefined;
}

/** Those on the parents that pass. */
export function dependenciesAmong(
  given: Dependencies | undefined,
  isKept: (parent: string) => boolean,
): Dependencies | undefined {
  return dependenciesOf(
    Object.fromEntries(condition.options.map((name) => [name, given?.[name]?.filter(isKept)])),
  );
}

export function* edgesOf(given: Dependencies | undefined): Generator<[Condition, parent: string]> {
  for (const name of given ? condition.options : [])
    for (const parent of given?.[name] ?? []) yield [name, parent];
}

/** A condition that can no longer be met. */
const unmetDependency = z.strictObject({
  job: z.string(),
  condition,
  /** Where the chain began: this parent, or a job before it. After `SUCCEEDED`, a job was only not needed. */
  root: z.strictObject({ job: z.string(), outcome: z.enum(['SUCCEEDED', 'FAILED', 'CANCELLED']) }),
});
export type UnmetDependency = z.infer<typeof unmetDependency>;

/** Why a job or some of its tasks are cancelled. */
export const cancelCause = z.strictObject({
  reason: z.enum(['requested', 'group-removed', 'dependency', 'max-failures']),
  /** In the words of whoever asked. */
  note: z.string().optional(),
  dependency: unmetDependency.optional(),
});
export type CancelCause = z.infer<typeof cancelCause>;

export const cancellation = cancelCause.extend({
  /** Who cancelled it, or removed its group. */
  by: z.string().optional(),
  atMs: instantMs,
  /** The job itself was not cancelled. This is the first time that some of its tasks were. */
  partial: z.literal(true).optional(),
});
export type Cancellation = z.infer<typeof cancellation>;
