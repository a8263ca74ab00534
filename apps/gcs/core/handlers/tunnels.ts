import { openTunnel, refuseOtherAccounts, reject } from '#domain/cluster';
import { requireOwner } from '../access/caller.js';
import type { Handlers } from '../call.js';
import { endedJob, liveJob } from './jobs.js';

export const tunnelHandlers: Handlers<'tunnel.open'> = {
  async 'tunnel.open'({ job: id, ...request }, call) {
    const opened = await call.decide(function* (context) {
      const job = liveJob(call, context.cluster, id);
      if (!job) return null;
      if (call.caller.role === 'job') refuseOtherAccounts(job, request.task, call.caller.account);
      else requireOwner(call.caller, job, 'a tunnel to a task');
      return yield* openTunnel(context, job, request);
    });
    return opened ?? reject('job-ended', `${id} has ended: it is ${(await endedJob(call, id)).state}`);
  },
};
