import { z } from 'zod';
import { resources } from './demand.js';
import { deviceGrant } from './devices/index.js';
import { imageDigest } from './image.js';
import { count, instantMs, sha256, text } from './names.js';
import { preemptionCause } from './preemption.js';
import { percent } from './usage.js';

/** Why gcs asks a worker to stop an attempt. */
export const stopReason = z.enum([
  'CANCELLED',
  'DRAINED',
  'GANG_STOPPED',
  'GROUP_MOVED',
  'PREEMPTED',
  'REQUEUED',
]);
export type StopReason = z.infer<typeof stopReason>;

export const endReason = z.enum([
  'EXITED',
  'OOM',
  'TIMEOUT',
  'NODE_LOST',
  /** The program, image, folder, secret or shipped workdir could not be had. */
  'START_FAILED',
  /** Never started: the worker refused it, did not answer, or gave it back from its queue. */
  'DECLINED',
  ...stopReason.options,
]);
export type EndReason = z.infer<typeof endReason>;

/** What became of the files that an attempt made or changed in its shipped folder. It has one of the three. */
export const results = z.strictObject({
  /** With those of the attempt that it started from. `bytes` is the size of the files, and not of their archive. */
  stored: z.strictObject({ digest: sha256, files: count, bytes: count }).optional(),
  /** They could not be stored, so the folder stays on the node for this long after the attempt's end. */
  kept: z.strictObject({ path: text(4096), forMs: count, cause: text(512) }).optional(),
  /** Why they are gone. */
  lost: text(512).optional(),
});
export type Results = z.infer<typeof results>;

/** What the worker saw of a process. */
export const measurements = z.strictObject({
  exitCode: z.int().optional(),
  signal: text(32).optional(),
  message: text(2048).optional(),
  startedAtMs: instantMs.optional(),
  endedAtMs: instantMs.optional(),
  /** How much of that time it was paused, with its lease lapsed. */
  pausedMs: count.optional(),
  cpuMs: count.optional(),
  peakMemoryBytes: count.optional(),
  /** The share of the time in which its GPUs ran something, by samples. */
  meanGpuPercent: percent.optional(),
  /** That mean is of a whole card, which it shared with others. */
  sharedGpu: z.literal(true).optional(),
  /** On all its GPUs together. */
  peakGpuMemoryBytes: count.optional(),
  /** What it wrote to both streams, if anything. */
  outputBytes: count.optional(),
  /** How much of that its node could not keep. */
  lostOutputBytes: count.optional(),
  /** Absent when there are none. */
  results: results.optional(),
  /** Of the image that it ran in. */
  imageDigest: imageDigest.optional(),
  /** It could not start since its image could not be had, and not for lack of room on the node. */
  noImage: z.literal(true).optional(),
});
export type Measurements = z.infer<typeof measurements>;

export const ending = measurements.extend({ reason: endReason });
export type Ending = z.infer<typeof ending>;

/** The ending of an attempt that was queued ahead, and that its worker gave back. */
export const GIVEN_BACK = { reason: 'DECLINED', message: 'returned' } as const satisfies Ending;

export function isGivenBack({ reason, message }: Pick<Ending, 'reason' | 'message'>): boolean {
  return reason === GIVEN_BACK.reason && message === GIVEN_BACK.message;
}

/** How gcs knows that an attempt which was lost or declined does not run. */
const evidence = z.enum([
  /** Its worker said so. */
  'reported',
  /** Its node's connection had closed before it was placed. */
  'never-sent',
  'goodbye',
  /** Its worker came back without it. */
  'worker-returned',
  /** An administrator or a provider vouched that the machine is gone. */
  'retired',
  'lease-lapsed',
]);
export type Evidence = z.infer<typeof evidence>;

/** What becomes of a task, or a whole gang, once its attempt has ended. */
export const verdict = z.strictObject({
  outcome: z.enum(['SUCCEEDED', 'FAILED', 'CANCELLED', 'REQUEUED']),
  /** The budget that a requeue draws on. A decline, a drain, a preemption, a request or a move from a node where it cannot start draws on none. */
  spends: z.enum(['retry', 'loss', 'escalation']).optional(),
  /** The raised reservation of the next attempt. */
  memoryBytes: count.optional(),
  /** A retry backs off until then. */
  notBeforeMs: instantMs.optional(),
});
export type Verdict = z.infer<typeof verdict>;

/** Which attempt this is, where it runs and what it holds. */
export const placedAttempt = z.strictObject({
  attempt: z.string(),
  job: z.string(),
  project: z.string(),
  task: count,
  /** Counts this task's attempts, from 1. Declined ones are not counted. */
  number: count,
  node: z.string(),
  resources,
  devices: z.array(deviceGrant).optional(),
  /** Inside a group, the resources come out of this bundle. */
  group: z.string().optional(),
  bundle: count.optional(),
});
export type PlacedAttempt = z.infer<typeof placedAttempt>;

export const endedAttempt = placedAttempt.extend({
  ...ending.shape,
  owner: z.string(),
  placedAtMs: instantMs,
  /** The position of the event that brought this end about, or else of the placement. */
  causePosition: count,
  evidence: evidence.optional(),
  /** Present when the reason is PREEMPTED. */
  preempted: preemptionCause.optional(),
  /** The attempt that was queued ahead, and now holds its resources. */
  successor: z.string().optional(),
  /** Absent for a member of a gang: `gang.settled` gives one verdict for all. */
  verdict: verdict.optional(),
});
export type EndedAttempt = z.infer<typeof endedAttempt>;

export const rendezvous = z.strictObject({ address: z.string(), port: z.int() });
export type Rendezvous = z.infer<typeof rendezvous>;

export const taskCounts = z.strictObject({
  total: count,
  waiting: count,
  running: count,
  succeeded: count,
  failed: count,
  cancelled: count,
});
export type TaskCounts = z.infer<typeof taskCounts>;

/** The first ending that failed a task for good. */
export const failure = ending.extend({ task: count, node: z.string() });
export type Failure = z.infer<typeof failure>;
