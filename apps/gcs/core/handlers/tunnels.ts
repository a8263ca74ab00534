import { openTunnel, reject, type Job } from '#domain/cluster';
import { requireOwner, type Caller } from '../access/caller.js';
import type { Handlers } from '../call.js';
import { endedJob, liveJob } from './jobs.js';

/** A task that runs under its project's account must be no way into one that runs under a person's. */
function requireSameAccount({ account }: Caller, { attempts }: Job, task: number | undefined): void {
  for (const { placed, node, unixAccount = account } of attempts)
    if (placed.task === (task ?? placed.task) && unixAccount !== account)
      reject(
        'forbidden',
        `task ${placed.task} runs as ${unixAccount} on ${node.name}, and the calling task does not`,
      );
}

export const tunnelHandlers: Handlers<'tunnel.open'> = {
  async 'tunnel.open'({ job: id, ...request }, call) {
    const opened = await call.decide(function* (context) {
      const job = liveJob(call, context.cluster, id);
      if (!job) return null;
      if (call.caller.role === 'job') requireSameAccount(call.caller, job, request.task);
      else requireOwner(call.caller, job, 'a tunnel to a task');
      return yield* openTunnel(context, job, request);
    });
    return opened ?? reject('job-ended', `${id} has ended: it is ${(await endedJob(call, id)).state}`);
  },
};
