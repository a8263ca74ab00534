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

/** What many jobs of a queue have in common, and so is told once in a page. */
const queueTerms = jobSummary.pick({ project: true, owner: true, shape: true }).extend({
  demand: demand.omit({ claims: true }),
  priority: z.int(),
  timeoutMs: count.optional(),
  maxRunning: count.optional(),
});
export type QueueTerms = z.infer<typeof queueTerms>;

const queueEntry = jobSummary.pick({ id: true, name: true, waitsFor: true, submittedAtMs: true }).extend({
  /** A place in the page's `terms`. */
  terms: count,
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
export type QueueEntry = z.infer<typeof queueEntry>;

export const queuePage = z.strictObject({
  jobs: z.array(queueEntry),
  terms: z.array(queueTerms),
  next: z.string().optional(),
});

export type QueuedJob = Omit<QueueEntry, 'terms'> & QueueTerms;
