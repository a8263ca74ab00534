import { z } from 'zod';
import { count } from './names.js';

export const preemptionRule = z.enum([
  /** The victim's project held more than its guarantee, and the other work is within one. */
  'guarantee',
  /** The victim is preemptible, and the other work is urgent, or has a higher priority in the same project. */
  'priority',
  /** The victim is preemptible, and its side held more of its share than that of the other work. */
  'share',
  /** The victim is preemptible, and was started in room that was reserved for older work. */
  'backfill',
]);
export type PreemptionRule = z.infer<typeof preemptionRule>;

/** Why a victim has to go. */
export const preemptionCause = z.strictObject({
  rule: preemptionRule,
  /** Of the first `preemption.reserved` of the work that it makes room for, which may be another project's. */
  causePosition: count,
});
export type PreemptionCause = z.infer<typeof preemptionCause>;

/** Of a placement in the room that a preemption made. */
export const afterPreemption = z.strictObject({
  /** Of its first `preemption.reserved`. */
  position: count,
  /** The project whose guarantee covers it. No work outside that project takes the room back. */
  guarantee: z.string().optional(),
});
export type AfterPreemption = z.infer<typeof afterPreemption>;
