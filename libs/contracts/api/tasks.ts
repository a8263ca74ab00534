import { z } from 'zod';
import { endReason, results } from '../attempt.js';
import { cancellation } from '../dependency.js';
import { jobState } from '../job.js';
import { count, instantMs } from '../names.js';
import { preemptionSummary } from './waiting.js';

/** One task, with the figures of its latest attempt. */
export const taskSummary = z.strictObject({
  index: count,
  state: jobState,
  /** Null while it runs, and if it never started or a signal ended it. */
  exitCode: z.int().nullable(),
  /** Null if it was never placed. */
  node: z.string().nullable(),
  /** While it runs: its node's address, and the position at which it was first placed. */
  address: z.string().optional(),
  serial: count.optional(),
  /** Present while its attempt is lost: by then its lease has lapsed, and it is paused if it still runs. */
  lapsesAtMs: instantMs.optional(),
  attempts: count,
  /** How its latest attempt ended. */
  reason: endReason.optional(),
  signal: z.string().optional(),
  message: z.string().optional(),
  startedAtMs: instantMs.optional(),
  endedAtMs: instantMs.optional(),
  /** How much of that time it was paused, with its lease lapsed. */
  pausedMs: count.optional(),
  cpuMs: count.optional(),
  peakMemoryBytes: count.optional(),
  /** What its latest attempt left in a shipped folder. */
  results: results.optional(),
  /** Of a task that is pending. `room`: nothing but a node. */
  waitsFor: z.enum(['release', 'dependencies', 'max-running', 'backoff', 'room']).optional(),
  /** Of a task that was cancelled, or is being stopped for that. `partial` means that its job was not. */
  cancellation: cancellation.optional(),
  /** Present if its latest attempt was preempted, or is being. */
  preempted: preemptionSummary.pick({ rule: true, madeRoomFor: true }).optional(),
  /** For people: why it failed, was cancelled or waits. Such as "exited with code 3". */
  cause: z.string().optional(),
});
export type TaskSummary = z.infer<typeof taskSummary>;

/** Tasks that failed alike. */
export const failureGroup = z.strictObject({
  /** Their indexes. A long list is cut, and ends in an ellipsis. */
  tasks: z.string(),
  count,
  /** Such as "Tasks 3 and 7 exited with code 1 on gpu-1." */
  summary: z.string(),
});
export type FailureGroup = z.infer<typeof failureGroup>;

/** A job that another depends on or retries. */
export const relatedJob = z.strictObject({ id: z.string(), name: z.string().optional(), state: jobState });
export type RelatedJob = z.infer<typeof relatedJob>;

export const nextStep = z.strictObject({ command: z.string(), purpose: z.string() });
export type NextStep = z.infer<typeof nextStep>;
