import { z } from 'zod';
import { endedAttempt, failure, placedAttempt, stopReason, taskCounts } from '../attempt.js';
import { demand, resources, strategy } from '../demand.js';
import { cancellation } from '../dependency.js';
import { deviceGrant } from '../devices/index.js';
import { groupState } from '../group.js';
import { imageOffer } from '../image.js';
import { formatImage, imageName } from '../image.js';
import { jobShape, jobSpec, jobState, retryOf } from '../job.js';
import { count, instantMs } from '../names.js';
import { drain, isolation, maintenance, nodeState, pause } from '../node.js';
import { preemptionCause } from '../preemption.js';
import { quarantineState } from '../quarantine.js';
import { grant } from '../token.js';
import { jobUsage } from '../usage.js';
import { failureGroup, nextStep, relatedJob } from './tasks.js';
import { counted, formatList } from '../wording.js';
import { outlook, preemptionSummary, workReference } from './waiting.js';

/** What a job's ended attempts have left. A figure that is zero is absent. */
export const delivery = z.strictObject({
  outputBytes: count.optional(),
  lostOutputBytes: count.optional(),
  /** Of the tasks that have their final outcome: how many have results, and how many files and bytes those hold. */
  resultTasks: count.optional(),
  resultFiles: count.optional(),
  resultBytes: count.optional(),
  /** How many of them have results that stay on a node, and results that are gone. */
  keptTasks: count.optional(),
  lostResultTasks: count.optional(),
});
export type Delivery = z.infer<typeof delivery>;

export const jobSummary = z.strictObject({
  id: z.string(),
  name: z.string().optional(),
  project: z.string(),
  owner: z.string(),
  /** The Unix account that its owner's token was bound to. Workers that allow it run its tasks under that. */
  account: z.string().optional(),
  state: jobState,
  /** Up to 1,000 characters. A longer one ends in "...", has `commandCut`, and is whole in the job's spec. */
  commandLine: z.string(),
  commandCut: z.literal(true).optional(),
  /** Its digest is there once it has been resolved. */
  image: imageName.optional(),
  /** Present while some of the running tasks wait for the image: how many, on which nodes (up to 8), and since when. */
  pulling: z
    .strictObject({ tasks: count, nodes: z.array(z.string()), nodeCount: count, sinceMs: instantMs })
    .optional(),
  /** For each task, in thousandths. Devices that it claims are not counted. */
  gpuMillis: count.optional(),
  /** Up to 8 of the nodes that it runs on or, once it has ended, ran on. */
  nodes: z.array(z.string()).optional(),
  moreNodes: z.literal(true).optional(),
  group: z.string().optional(),
  /** Absent for a single task, and from a job that ended under release 0.1.0. */
  shape: jobShape.optional(),
  tasks: taskCounts,
  /** How many of the running tasks are on dead nodes, where they may or may not still run. */
  lost: count.optional(),
  /** How many of the waiting tasks are queued ahead on nodes. */
  queuedAhead: count.optional(),
  /** How many of the waiting tasks wait for other jobs. */
  blocked: count.optional(),
  held: z.literal(true).optional(),
  preemptible: z.literal(true).optional(),
  /** What all its waiting tasks wait for, if that is not room on a node. */
  waitsFor: z.enum(['release', 'dependencies', 'max-running', 'backoff']).optional(),
  /** For people: why the scheduler has not placed it, in a few words. Only a list that asks for it has it. */
  waitReason: z.string().optional(),
  retryOf: retryOf.optional(),
  cancellation: cancellation.optional(),
  /** Of its `job.submitted`. */
  position: count,
  submittedAtMs: instantMs,
  endedAtMs: instantMs.optional(),
  failure: failure.optional(),
  delivery: delivery.optional(),
  usage: jobUsage.optional(),
});
export type JobSummary = z.infer<typeof jobSummary>;

export const jobDetail = jobSummary.extend({ spec: jobSpec });
export type JobDetail = z.infer<typeof jobDetail>;

export const liveAttemptSummary = placedAttempt.extend({
  /** The position at which its task was first placed, which no job or other task has. Outside a gang it lasts through reruns. */
  serial: count,
  /** Of its node. */
  address: z.string(),
  placedAtMs: instantMs,
  startedAtMs: instantMs.optional(),
  /** Present while it waits for its node to get its image. */
  pullingSinceMs: instantMs.optional(),
  stopping: stopReason.optional(),
  /** Its processes are gone and it holds nothing, but its output or results are still on their way. */
  released: z.literal(true).optional(),
  /** It holds nothing yet, and starts when another task of its job on its node is over. */
  queuedAhead: z.literal(true).optional(),
  /** Present while it is lost: it may still run until then. */
  lapsesAtMs: instantMs.optional(),
  /** Present from when it is made a victim. */
  preempted: preemptionCause.extend({ killAtMs: instantMs }).optional(),
  madeRoomFor: workReference.optional(),
});
export type LiveAttemptSummary = z.infer<typeof liveAttemptSummary>;

export const endedAttemptSummary = endedAttempt.extend({
  position: count,
  recordedAtMs: instantMs,
  madeRoomFor: workReference.optional(),
});
export type EndedAttemptSummary = z.infer<typeof endedAttemptSummary>;

export const nodeSummary = z.strictObject({
  name: z.string(),
  state: nodeState,
  address: z.string(),
  /** The release of Berth that its worker last ran, if the worker said. */
  version: z.string().optional(),
  isolation,
  labels: z.record(z.string(), z.string()),
  capacity: resources,
  used: resources,
  gpus: z.array(
    z.strictObject({ index: count, model: z.string(), memoryBytes: count.optional(), freeMillis: count }),
  ),
  attempts: count,
  /** How many of the attempts were lost when it died, and may still run. */
  lost: count.optional(),
  bundles: count,
  drain: drain.optional(),
  /** A drain that is yet to begin. Until then the node takes only work that will have ended. */
  maintenance: maintenance.optional(),
  pause: pause.optional(),
  withheldBytes: count.optional(),
  /** Until then it has the only copy of some task's results, and is not idle. */
  keepsResultsUntilMs: instantMs.optional(),
  /** With only those strikes that are of the caller's projects. */
  quarantines: z.array(quarantineState).optional(),
});
export type NodeSummary = z.infer<typeof nodeSummary>;

/** `holders` and `reservations` list only the caller's projects; the counts include all. */
export const nodeDetail = nodeSummary.extend({
  /** It runs a job under the Unix account that its owner's token is bound to. */
  allowsAccounts: z.boolean(),
  /** Absent, it runs no images. */
  images: imageOffer.optional(),
  holders: z.array(
    liveAttemptSummary.omit({ serial: true }).extend({
      jobName: z.string().optional(),
      /** No timeout ends it before the node's maintenance begins. */
      outlastsWindow: z.literal(true).optional(),
    }),
  ),
  reservations: z.array(
    z.strictObject({ group: z.string(), bundle: count, devices: z.array(deviceGrant).optional() }),
  ),
});
export type NodeDetail = z.infer<typeof nodeDetail>;

export const groupSummary = z.strictObject({
  name: z.string(),
  project: z.string(),
  owner: z.string(),
  state: groupState,
  strategy,
  position: count,
  createdAtMs: instantMs,
  size: count,
  placed: count,
  /** The latest time that it was. */
  preempted: preemptionCause.extend({ atMs: instantMs }).optional(),
});
export type GroupSummary = z.infer<typeof groupSummary>;

export const groupDetail = groupSummary.extend({
  bundles: z.array(
    z.strictObject({
      demand,
      node: z.string().nullable(),
      devices: z.array(deviceGrant).optional(),
      attempts: count,
    }),
  ),
});
export type GroupDetail = z.infer<typeof groupDetail>;

export const tokenSummary = grant.extend({ id: z.string(), createdAtMs: instantMs });
export type TokenSummary = z.infer<typeof tokenSummary>;

/** The scheduler's account of work that is not placed. */
export const waitExplanation = outlook.extend({
  /** `never`: no present node could hold it, even if empty, or it is larger than its `limit`. */
  prospect: z.enum(['fits', 'wait', 'never']),
  /** Such as "of 12 nodes, 9 have less than 8Gi of memory free and 3 are draining". */
  summary: z.string(),
  details: z.array(z.string()),
  /** The device search gave up somewhere, so more nodes might not help. */
  timedOut: z.boolean(),
});
export type WaitExplanation = z.infer<typeof waitExplanation>;

export const explanation = z.strictObject({
  kind: z.enum(['job', 'group']),
  /** Of a job. */
  id: z.string().optional(),
  name: z.string().optional(),
  state: z.string(),
  /** In short: why it waits, or why it ended. */
  summary: z.string(),
  /** Further sentences: causes, what the autoscaler is doing, the story of the attempts. */
  details: z.array(z.string()),
  prospect: waitExplanation.shape.prospect.optional(),
  ...outlook.shape,
  /** Those that `details` tells of, oldest first. */
  preemptions: z.array(preemptionSummary).optional(),
  /** An array's tasks that failed, or were cancelled without it, by cause. `details` has these sentences too. */
  failures: z.array(failureGroup).optional(),
  /** The jobs that its cancellation names, and the one that it retries, as far as the caller may see them. */
  related: z.array(relatedJob).optional(),
  command: z.array(z.string()).optional(),
  image: imageName.optional(),
  next: z.array(nextStep).optional(),
});
export type Explanation = z.infer<typeof explanation>;

/** Such as "a and b are pulling the image python:3". */
export function formatPulling({ image, pulling }: Pick<JobSummary, 'image' | 'pulling'>): string | undefined {
  if (!image || !pulling) return undefined;
  const { nodes, nodeCount } = pulling;
  const others = nodeCount > nodes.length ? [counted(nodeCount - nodes.length, 'other node')] : [];
  const subject = `${formatList([...nodes, ...others], 'and', Infinity)} ${nodeCount === 1 ? 'is' : 'are'}`;
  return `${subject} pulling the image ${formatImage(image)}`;
}

/** For a list of jobs, in which one that runs its image's own command would be blank. */
export function formatCommandLine({ commandLine, image }: Pick<JobSummary, 'commandLine' | 'image'>): string {
  return commandLine || (image ? `(image ${formatImage(image)})` : '');
}

/** For the `lost` of a job or a node. */
export function formatLost(tasks: number): string {
  return tasks === 1
    ? '1 task may still run on a dead node, until its lease has lapsed'
    : `${tasks} tasks may still run on dead nodes, until their leases have lapsed`;
}
