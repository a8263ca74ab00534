import {
  changesResources,
  type Context,
  type Decision,
  holdJob,
  type Job,
  reject,
  releaseJob,
  requestCancel,
  requeueJob,
  signalJob,
  tasksNamed,
  unknownJob,
  unreachedAmong,
  updateJob,
} from '#domain/cluster';
import { requireOwner } from '../access/caller.js';
import type { Call, Handlers } from '../call.js';
import { endedJob, liveJob } from './jobs.js';
import { noticeOnJob } from './notices.js';
import { outcomesOf } from './parents.js';
import { checkDemands } from './validation.js';

/** Gives nothing if the job is not live. */
function decideIfLive<T>(
  call: Call,
  id: string,
  decide: (context: Context, job: Job) => Decision<T>,
): Promise<{ result: T } | undefined> {
  return call.decide(function* (context) {
    const job = liveJob(call, context.cluster, id);
    return job && { result: yield* decide(context, job) };
  });
}

async function decideOnLive<T>(
  call: Call,
  id: string,
  decide: (context: Context, job: Job) => Decision<T>,
): Promise<T> {
  const decided = await decideIfLive(call, id, decide);
  if (decided) return decided.result;
  const { state } = await endedJob(call, id);
  return reject(
    'job-ended',
    `${id} has ended: it ${state === 'CANCELLED' ? 'was ' : ''}${state.toLowerCase()}`,
  );
}

export const changeHandlers: Handlers<
  'job.cancel' | 'job.update' | 'job.hold' | 'job.release' | 'job.requeue' | 'job.signal'
> = {
  async 'job.cancel'({ job: id, ...terms }, call) {
    if (await decideIfLive(call, id, (context, job) => requestCancel(context, job, terms))) return {};
    const ended = (await outcomesOf(call, [id])).get(id) ?? unknownJob(id);
    if (terms.tasks) tasksNamed(ended, terms.tasks);
    return {};
  },

  async 'job.update'({ job: id, ...update }, call) {
    checkDemands(call.caller, [update]);
    const unreached = await decideOnLive(call, id, function* (context, job) {
      // They choose the node, and on one that allows no accounts the job's input and environment are open to the project.
      if (job.unixAccount !== undefined && changesResources(update))
        requireOwner(call.caller, job, 'changing the resources');
      yield* updateJob(context, job, update);
      return update.timeout === undefined ? undefined : unreachedAmong(job.attempts);
    });
    return { notice: noticeOnJob(call, id), unreached };
  },

  async 'job.hold'({ job: id }, call) {
    await decideOnLive(call, id, (_, job) => holdJob(job));
    return {};
  },

  async 'job.release'({ job: id }, call) {
    await decideOnLive(call, id, (_, job) => releaseJob(job));
    return {};
  },

  'job.requeue': ({ job: id, tasks }, call) =>
    decideOnLive(call, id, function* (context, job) {
      if (call.caller.role !== 'job') requireOwner(call.caller, job, 'requeueing the tasks');
      return { tasks: yield* requeueJob(context, job, tasks) };
    }),

  'job.signal': ({ job: id, ...request }, call) =>
    decideOnLive(call, id, (_, job) => {
      if (call.caller.role !== 'job') requireOwner(call.caller, job, 'signalling the tasks');
      return signalJob(job, request);
    }),
};
