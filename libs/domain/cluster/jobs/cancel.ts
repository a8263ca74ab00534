import type { EventData } from '#contracts';
import type { Context, Decision } from '../decision.js';
import { endJobIfDone, stopJob } from './end.js';
import type { Job } from './job.js';

export function* cancelJob(
  context: Context,
  job: Job,
  reason: EventData<'job.cancelling'>['reason'],
): Decision {
  if (job.cancelPosition !== undefined) return;
  yield { type: 'job.cancelling', data: { job: job.id, project: job.project, reason } };
  yield* stopJob(context, job, { reason: 'CANCELLED', causePosition: context.cluster.position });
  yield* endJobIfDone(context, job);
}
