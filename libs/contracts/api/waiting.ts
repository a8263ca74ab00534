// What `why` says of waiting and preempted work, as fields.
import { z } from 'zod';
import { count, instantMs } from '../names.js';
import { preemptionRule } from '../preemption.js';

/** A job, with its name if it has one, or a group. Work of a project that the caller may not see has none of the fields. */
export const workReference = z.strictObject({
  job: z.string().optional(),
  name: z.string().optional(),
  group: z.string().optional(),
  project: z.string().optional(),
});
export type WorkReference = z.infer<typeof workReference>;

/** `tasks` are those of the jobs. Of a job, only the tasks that go first count. */
export const amountOfWork = z.strictObject({ jobs: count, tasks: count, groups: count });
export type AmountOfWork = z.infer<typeof amountOfWork>;

/** Work that goes first by one rule. Of projects that the caller may not see, it has only the rule and the counts. */
export const workAhead = amountOfWork.extend({
  /** `turns`: it is no further below its share now, and has its turn between those of earlier work. */
  rule: z.enum([
    'reservation',
    'repair',
    'urgent',
    'guarantee',
    'project-share',
    'overdue',
    'priority',
    'owner-share',
    'turns',
    'age',
  ]),
  project: z.string().optional(),
  /** Only within the project of the work that is explained. */
  owner: z.string().optional(),
  /** The project above it whose share counts, if that is not its own. */
  shareOf: z.string().optional(),
  /** Up to three. */
  first: z.array(workReference),
});
export type WorkAhead = z.infer<typeof workAhead>;

/** The counts are of all that is ahead: eligible work that wants the same nodes, bundles or limit. */
export const placeInLine = amountOfWork.extend({
  /** From 1. */
  place: count,
  /** The count was cut short, and more may be ahead. */
  atLeast: z.literal(true).optional(),
  /** Up to five, the largest first. */
  ahead: z.array(workAhead),
});
export type PlaceInLine = z.infer<typeof placeInLine>;

/** Amounts are bytes of memory, and thousandths of anything else. */
export const bindingLimit = z.strictObject({
  project: z.string(),
  /** Present for a limit on each owner. */
  owner: z.string().optional(),
  /** `cpu`, `memory`, `gpu`, `gpu:MODEL` or a custom resource. */
  resource: z.string(),
  limit: count,
  held: count,
  /** For work that goes first. */
  reserved: count,
  needed: count,
});
export type BindingLimit = z.infer<typeof bindingLimit>;

/** Of its next task, on the present nodes. */
export const startEstimate = z.discriminatedUnion('kind', [
  /** Room is reserved for it, or is being made by a preemption. */
  z.strictObject({ kind: z.literal('by'), atMs: instantMs, because: z.enum(['reservation', 'preemption']) }),
  /** If every task runs until its timeout. */
  z.strictObject({ kind: z.literal('about'), atMs: instantMs }),
  /** Work ahead of it has no timeout, or is more than can be worked through. */
  z.strictObject({
    kind: z.literal('not-before'),
    atMs: instantMs,
    because: z.enum(['no-timeout', 'long-line']),
  }),
  z.strictObject({
    kind: z.literal('unknown'),
    because: z.enum(['no-timeout', 'long-line', 'nodes', 'devices', 'busy']),
  }),
]);
export type StartEstimate = z.infer<typeof startEstimate>;

/** Of work that is eligible, and cannot start now. */
export const outlook = z.strictObject({
  line: placeInLine.optional(),
  limit: bindingLimit.optional(),
  start: startEstimate.optional(),
  /** With a timeout of no more than this it would start now, in room that is free until a reservation or maintenance. */
  gapTimeoutMs: count.optional(),
});
export type Outlook = z.infer<typeof outlook>;

/** One time that an attempt or a group had to make room. */
export const preemptionSummary = z.strictObject({
  task: count.optional(),
  /** Of the attempt. */
  number: count.optional(),
  rule: preemptionRule,
  madeRoomFor: workReference.optional(),
});
