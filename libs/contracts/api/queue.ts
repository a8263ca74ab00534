import { z } from 'zod';
import { demand } from '../demand.js';
import { indexSet } from '../indexes.js';
import { LIMITS } from '../limits.js';
import { count, id, text } from '../names.js';
import { jobSummary, liveAttemptSummary } from './views.js';

export const queueInput = z.strictObject({
  jobs: z.array(id).min(1).max(LIMITS.describedJobs).optional(),
  owner: text(253).min(1).optional(),
  after: z
    .string()
    .regex(/^\d{1,15}\.\d{1,15}$/, 'must be the `next` of an earlier page')
    .optional(),
});

export const queuedJob = jobSummary
  .pick({
    id: true,
    name: true,
    project: true,
    owner: true,
    shape: true,
    waitsFor: true,
    submittedAtMs: true,
  })
  .extend({
    demand: demand.omit({ claims: true }),
    priority: z.int(),
    timeoutMs: count.optional(),
    maxRunning: count.optional(),
    /** The indexes of the tasks that wait. */
    waiting: indexSet.optional(),
    /** By index. */
    running: z
      .array(
        liveAttemptSummary.pick({
          task: true,
          number: true,
          serial: true,
          node: true,
          startedAtMs: true,
          stopping: true,
          released: true,
        }),
      )
      .optional(),
  });
export type QueuedJob = z.infer<typeof queuedJob>;
