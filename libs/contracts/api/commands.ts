import { z } from 'zod';
import { groupInput } from '../group.js';
import { countStepped, indexesInput } from '../indexes.js';
import { jobInput, priority, resourceChange, taskLimit } from '../job.js';
import { LIMITS } from '../limits.js';
import { manifestObject, objectKind } from '../manifest.js';
import { count, id, instantMs, name, projectName, sha256, text } from '../names.js';
import { drainReason } from '../node.js';
import { durationMs } from '../quantity.js';
import { signalInput, signalTarget, unreached } from '../signal.js';
import { tokenInput, unixAccount } from '../token.js';
import { portNumber, tunnelKind } from '../tunnel.js';
import { nothing, operation } from './operation.js';

const drainInput = z
  .strictObject({
    node: name,
    reason: drainReason.exclude(['shutdown']).default('maintenance'),
    /** When the drain is to begin, if not now. The deadline counts from then. */
    atMs: instantMs.optional(),
    deadline: durationMs.optional(),
    grace: durationMs.optional(),
  })
  .refine((drain) => drain.reason !== 'preemption' || drain.deadline !== undefined, {
    path: ['deadline'],
    message: 'is required for a preemption',
  })
  .refine((drain) => drain.atMs === undefined || drain.reason === 'maintenance', {
    path: ['atMs'],
    message: 'applies only to maintenance',
  })
  .refine((drain) => drain.grace === undefined || drain.deadline !== undefined, {
    path: ['grace'],
    message: 'needs deadline, the time that it comes before',
  });

/** Why, in the caller's words. */
const note = text(500).min(1).optional();

/** What the cluster will do otherwise than was asked, or why no node could ever hold the work. */
const notice = z.string().optional();

const objectList = z.array(manifestObject).min(1).max(LIMITS.requestObjects);

/** A request is parsed in one piece, and a few characters can name a million scattered tasks. */
const inlineObjects = z.preprocess((given: z.input<typeof objectList>, context) => {
  const arrays = Array.isArray(given)
    ? given.map((object) => (Object(object) as { array?: unknown }).array)
    : [];
  if (arrays.reduce<number>((sum, array) => sum + countStepped(array), 0) <= LIMITS.steppedTasks)
    return given;
  const message = `ranges with a step may name at most ${LIMITS.steppedTasks} tasks in all`;
  context.addIssue({ code: 'custom', message });
  return z.NEVER;
}, objectList);

const applyInput = z
  .strictObject({
    objects: inlineObjects.optional(),
    parts: z.array(sha256).min(1).max(LIMITS.appliedParts).optional(),
  })
  .refine(({ objects, parts }) => objects ?? parts, { path: ['objects'], message: 'is required' })
  .refine(({ objects, parts }) => !objects || !parts, {
    path: ['parts'],
    message: 'cannot be combined with objects',
  });

const applied = z.strictObject({
  kind: z.string(),
  /** For a job, its id. */
  name: z.string(),
  action: z.enum(['created', 'updated', 'unchanged']),
});
export type Applied = z.infer<typeof applied>;

export const commands = {
  'job.submit': operation(
    'submitter',
    'Queue a job, array or gang.',
    jobInput,
    z.strictObject({ job: z.string(), notice }),
  ),
  'job.cancel': operation(
    'submitter',
    'Cancel a job, or with `tasks` only those. What has ended stays as it is. With force its tasks are killed at once, also if they are already being stopped.',
    z.strictObject({ job: id, tasks: indexesInput.optional(), force: z.boolean().optional(), note }),
    nothing,
  ),
  'jobs.cancel': operation(
    'submitter',
    'Cancel several jobs at once, so that none of them starts because another ends. Gives those that had not ended, newest first; any other id is passed over.',
    z.strictObject({
      jobs: z.array(id).min(1).max(LIMITS.cancelledJobs),
      force: z.boolean().optional(),
      note,
    }),
    z.strictObject({
      jobs: z.array(
        z.strictObject({
          id: z.string(),
          /** It ends once its running tasks have. */
          stopping: z.boolean(),
          lost: count.optional(),
        }),
      ),
    }),
  ),
  'job.update': operation(
    'submitter',
    "Change a job's priority, limits and timeout, also for its running tasks, or the resources of tasks that start from now on. 0 lifts a limit or the timeout. The tasks in `unreached` keep their timeout, since their workers are too old. Only its owner or an administrator may change the resources of a job that has a Unix account.",
    resourceChange.extend({
      job: id,
      priority: priority.optional(),
      maxRunning: taskLimit.optional(),
      maxFailures: taskLimit.optional(),
      timeout: durationMs.optional(),
    }),
    z.strictObject({ notice, unreached: unreached.optional() }),
  ),
  'job.hold': operation(
    'submitter',
    "Start no more of a job's tasks. Those that run go on.",
    z.strictObject({ job: id }),
    nothing,
  ),
  'job.release': operation(
    'submitter',
    'Let a held job start tasks again.',
    z.strictObject({ job: id }),
    nothing,
  ),
  'job.retry': operation(
    'submitter',
    'Run the failed and cancelled tasks of one job or several again, under their own indexes and as new jobs, and with them what was cancelled downstream. ' +
      'A task that an earlier retry runs, or made succeed, is left out. Changes apply only to the jobs that are named.',
    resourceChange.extend({
      job: z
        .union([id, z.array(id).min(1).max(LIMITS.retriedJobs)], "expected a job's id, or a list of them")
        .transform((ids) => [ids].flat()),
      tasks: indexesInput.optional(),
      priority: priority.optional(),
      /** 0 lifts it. */
      timeout: durationMs.optional(),
      downstream: z.boolean().default(true),
      /** With false, a job that was given data on standard input runs with an empty one. */
      stdin: z.boolean().default(true),
    }),
    z.strictObject({
      /** Of the jobs that were named. `indexes` is for people, and may be cut short. */
      retries: z.array(
        z.strictObject({
          job: z.string(),
          retryOf: z.string(),
          tasks: count,
          indexes: z.string().optional(),
        }),
      ),
      /** The ids of the other new jobs, with parents first. */
      downstream: z.array(z.string()),
      /** What does not run again, or not as it did, and why. */
      notices: z.array(z.string()),
    }),
  ),
  'job.requeue': operation(
    'submitter',
    "Stop a job's running tasks, or with `tasks` those, and queue them again under the same id, for its owner or an administrator. They spend no retry. Gives how many.",
    z.strictObject({ job: id, tasks: indexesInput.optional() }),
    z.strictObject({ tasks: count }),
  ),
  'job.signal': operation(
    'submitter',
    "Send a signal to a job's running tasks, or with `tasks` to those, for its owner or an administrator. Gives how many get it, and in `unreached` those whose workers are too old.",
    z.strictObject({
      job: id,
      signal: signalInput,
      to: signalTarget.optional(),
      tasks: indexesInput.optional(),
    }),
    z.strictObject({ tasks: count, unreached: unreached.optional() }),
  ),
  'tunnel.open': operation(
    'submitter',
    "Open a tunnel to a running task, for its job's owner or an administrator. A job of several tasks needs `task`. " +
      'Without `port`, `forward` reaches the free port that the task was given. Refused as `not-running` while the task has no processes.',
    z.strictObject({ job: id, task: count.optional(), kind: tunnelKind, port: portNumber.optional() }),
    z.strictObject({ tunnel: z.string(), attempt: z.string(), node: z.string() }),
  ),
  'group.create': operation('submitter', 'Queue a placement group.', groupInput, z.strictObject({ notice })),
  'group.remove': operation(
    'submitter',
    'Remove a group and cancel its jobs.',
    z.strictObject({ group: name, note }),
    nothing,
  ),
  'node.drain': operation(
    'administrator',
    'Place nothing more on a node. With atMs, that begins then, and until then the node takes only work that will have ended.',
    drainInput,
    nothing,
  ),
  'node.undrain': operation(
    'administrator',
    'Let a node take work again: lift its drain and its quarantines, and call off its maintenance. With a reason, only a drain of that reason is lifted.',
    z.strictObject({ node: name, reason: drainReason.optional() }),
    nothing,
  ),
  'node.retire': operation(
    'administrator',
    'Take a dead node, or a drained and empty one, out for good. This vouches that nothing runs there any more, so its lost tasks run again at once. With ifEmpty, a node that has lost tasks is refused instead.',
    z.strictObject({ node: name, ifEmpty: z.boolean().optional() }),
    nothing,
  ),
  apply: operation(
    'submitter',
    'Apply jobs, groups, projects, node types and DRA objects: all of them, or none. Jobs may name each other as dependencies. ' +
      'More objects than fit a request are stored with `objects.put`, and named in order as `parts`.',
    applyInput,
    z.strictObject({ objects: z.array(applied), notices: z.array(z.string()).optional() }),
  ),
  delete: operation(
    'submitter',
    'Delete an applied object.',
    z.strictObject({ kind: objectKind, name, project: projectName.optional() }),
    nothing,
  ),
  'token.create': operation(
    'administrator',
    'Admit the token that has this SHA-256 digest.',
    tokenInput,
    z.strictObject({ id: z.string() }),
  ),
  'token.bind': operation(
    'administrator',
    "Bind a token, by id or name, to a Unix account. Workers that allow it run the token's jobs under that account. Jobs that it has already submitted stay as they are.",
    z.strictObject({ token: name, account: unixAccount }),
    nothing,
  ),
  'token.unbind': operation(
    'administrator',
    'Take the Unix account from a token, by id or name. Jobs that it has already submitted keep theirs.',
    z.strictObject({ token: name }),
    nothing,
  ),
  'token.revoke': operation(
    'administrator',
    'Revoke a token, by id or name.',
    z.strictObject({ token: name }),
    nothing,
  ),
};
