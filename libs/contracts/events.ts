import { z } from 'zod';
import {
  endedAttempt,
  failure,
  placedAttempt,
  rendezvous,
  stopReason,
  taskCounts,
  verdict,
} from './attempt.js';
import { demand, resources, strategy } from './demand.js';
import { cancelCause } from './dependency.js';
import { deviceClaim, deviceClass, deviceGrant, resourceSlice } from './devices/index.js';
import { imageDigest } from './image.js';
import { indexSet } from './indexes.js';
import { jobSpec } from './job.js';
import { objectKind } from './manifest.js';
import { count, instantMs } from './names.js';
import { drain, maintenance, nodeOffer, pause } from './node.js';
import { nodeType } from './node-type.js';
import { afterPreemption, preemptionCause } from './preemption.js';
import { project } from './project.js';
import { exclusionReason, quarantine, quarantineScope } from './quarantine.js';
import { signalName, signalTarget } from './signal.js';
import { grant } from './token.js';
import { tunnelKind } from './tunnel.js';

const ofNode = z.strictObject({ node: z.string() });
const ofJob = z.strictObject({ job: z.string(), project: z.string() });
const ofAttempt = ofJob.extend({ attempt: z.string(), node: z.string() });
const ofGroup = z.strictObject({ group: z.string(), project: z.string() });
/** A task, by `job` and `task`, or a group. A gang goes by its task 0. */
const ofBeneficiary = z.strictObject({
  project: z.string(),
  job: z.string().optional(),
  task: count.optional(),
  group: z.string().optional(),
});

/** The settings of gcs that shape its decisions. */
const rules = z.strictObject({
  /** Reservations to try after a kill for memory, ascending. */
  memoryLadderBytes: z.array(count),
  /** How long a partly lost group may keep bundles that an older one needs. */
  yieldAfterMs: count,
  /** How long workers have to admit a gang or an at-most-once task. */
  admitWithinMs: count,
  /** Of unfinished jobs and groups in one project. The cluster takes twice as much. */
  backlogBytes: count,
  /** Of jobs that set none. */
  leaseMs: count,
  /** No job gets a longer grace period. */
  maxGraceMs: count,
  /** Before a task's first retry. It doubles with each, up to ten times this. */
  retryBackoffMs: count,
  /** After this long, past use counts half against a share. */
  usageHalfLifeMs: count,
  /** Nothing is preempted before it has had its room for this long. */
  minRunMs: count,
});
export type Rules = z.infer<typeof rules>;

/** The `data` of every type of ledger event. Released types only ever gain optional fields. */
export const eventData = {
  'timeline.started': z
    .strictObject({
      timeline: z.string(),
      reason: z.enum(['created', 'restored']),
      lostPosition: count.optional(),
      lostHash: z.string().optional(),
    })
    .describe(
      'The ledger began, or was found to be restored from a backup that lacks events which others had seen.',
    ),
  'rules.changed': rules.describe(
    'From here on gcs decides by these settings. Before the first such event, it decides by the defaults.',
  ),

  'node.registered': ofNode
    .extend({
      connection: z.string(),
      gateway: z.string(),
      journal: z.string(),
      /** Tells the worker from one that has a copy of its files. A worker of protocol 1 does not say. */
      lock: z.string().optional(),
      generation: count,
      token: z.string(),
      /** Absent when it is the same as at the last registration. */
      offer: nodeOffer.optional(),
    })
    .describe('A worker connected. The node is alive and belongs to this connection.'),
  'node.died': ofNode
    .extend({ reason: z.enum(['closed', 'silent', 'goodbye']) })
    .describe(
      'The node is gone. In the same commit its bundles are released, and its attempts end or are lost.',
    ),
  'node.draining': ofNode.extend(drain.shape).describe('Nothing more is placed on the node.'),
  'node.maintenance': ofNode
    .extend(maintenance.shape)
    .describe('The node is to be drained at atMs, and until then takes only tasks that will have ended.'),
  'node.undrained': ofNode
    .extend({ keepsMaintenance: z.literal(true).optional() })
    .describe('The node takes work again. Maintenance that was ahead is called off, unless it is kept.'),
  'node.retired': ofNode.describe('The node is out of the cluster for good, and may be terminated.'),
  'node.paused': ofNode
    .extend(pause.shape)
    .describe('The worker declined an attempt, and gets no more for now.'),
  'node.resumed': ofNode
    .extend({ freeBytes: count.optional(), withheldBytes: count.optional() })
    .describe(
      'A keepalive lifted the pause or the withheld size. Reservations of withheldBytes or more stay away.',
    ),
  'node.quarantined': ofNode
    .extend(quarantine.shape)
    .describe('Nothing more is placed on the node, or nothing of one owner. What runs there goes on.'),
  'node.probation': ofNode
    .extend({ ...quarantineScope.shape, untilMs: instantMs })
    .describe('The quarantine lets one task of each owner through, to try the node.'),
  'node.unquarantined': ofNode
    .extend({ ...quarantineScope.shape, because: z.enum(['passed', 'undrained', 'expired']) })
    .describe('The quarantine is lifted.'),

  'job.submitted': ofJob
    .extend({
      owner: z.string(),
      /** The Unix account that the owner's token was bound to. The job keeps it. */
      account: z.string().optional(),
      spec: jobSpec,
    })
    .describe(
      'A job joined the queue. An array is this one event. With dependencies, its tasks are blocked.',
    ),
  'job.unblocked': ofJob
    .extend({ tasks: indexSet.optional() })
    .describe('What these tasks depend on has happened. Without tasks, it holds for all that are blocked.'),
  'job.held': ofJob.describe('No more of its tasks are placed. Those that run go on.'),
  'job.released': ofJob.describe('The job is no longer held.'),
  'job.updated': ofJob
    .extend({
      priority: z.int().optional(),
      maxRunning: count.optional(),
      maxFailures: count.optional(),
      timeoutMs: count.optional(),
      /** For attempts that are placed from here on. */
      demand: demand.optional(),
      maxMemoryBytes: count.optional(),
    })
    .describe("These fields of the job's spec have new values. A limit of 0 is lifted."),
  'job.pinned': ofJob
    .extend({ digest: imageDigest, resolvedOn: z.string() })
    .describe("A node has resolved the job's image to this digest, which all its attempts and retries run."),
  'job.cancelling': ofJob
    .extend(cancelCause.shape)
    .describe('Waiting tasks are cancelled; running ones are being stopped.'),
  'job.retrying': ofJob.describe('The tasks whose backoff has run out by now may be placed again.'),
  'job.excluded': ofJob
    .extend({ node: z.string(), reason: exclusionReason, untilMs: instantMs })
    .describe('The job is kept off a node on which it fails. An attempt that succeeds there ends this too.'),
  'job.unexcluded': ofJob.extend({ node: z.string() }).describe('The job may be placed on the node again.'),
  'job.recalled': ofJob
    .extend({ node: z.string(), because: z.enum(['drain', 'hold', 'update', 'turn']) })
    .describe(
      "The worker is to give back those of the job's attempts that are queued ahead there, unless it has started them.",
    ),
  'job.ended': ofJob
    .extend({
      state: z.enum(['SUCCEEDED', 'FAILED', 'CANCELLED']),
      tasks: taskCounts,
      failure: failure.optional(),
    })
    .describe('Every task has its final outcome.'),

  'task.cancelling': ofJob
    .extend({ tasks: indexSet, ...cancelCause.shape })
    .describe('Of these tasks, those that wait are cancelled, and those that run are being stopped.'),

  'attempt.placed': placedAttempt
    .extend({
      /** Present when the worker must admit the attempt by then, and wait for `attempt.cleared` to start it. */
      admitByMs: instantMs.optional(),
      /** Its keeper pauses it when the node has been unheard for this long. Absent when the job allows overlap. */
      leaseMs: count.optional(),
      /** It is preemptible, and takes room that is reserved for other work. */
      backfilled: z.literal(true).optional(),
      preemption: afterPreemption.optional(),
      /** It holds nothing until an event names it as the `successor` of another attempt. */
      queuedAhead: z.literal(true).optional(),
    })
    .describe(
      'A task holds resources on a node, or is queued ahead for them. The members of a gang are placed in one run of events.',
    ),
  'attempt.admitted': ofAttempt
    .extend({ port: z.int().optional() })
    .describe('The worker has room for an attempt that waits to be cleared.'),
  'attempt.cleared': ofAttempt
    .extend({ leader: rendezvous.optional() })
    .describe('An admitted attempt may start.'),
  'attempt.pulling': ofAttempt.describe(
    "It waits for its node to get the job's image, and no deadline for its admission holds. One that has it at once has no such event.",
  ),
  'attempt.started': ofAttempt
    .extend({ startedAtMs: instantMs, imageDigest: imageDigest.optional() })
    .describe('The process is running.'),
  'attempt.stopping': ofAttempt
    .extend({
      reason: stopReason,
      /** Present when SIGTERM waits until then, since the task is acting on a warning. */
      termAtMs: instantMs.optional(),
      killAtMs: instantMs,
      causePosition: count,
    })
    .describe('The worker is to send SIGTERM, and SIGKILL at killAtMs. Resources stay held.'),
  'attempt.signalled': ofAttempt
    .extend({
      signal: signalName,
      to: signalTarget.optional(),
      /** Present for a warning: the position of the drain or preemption that it warns of. */
      causePosition: count.optional(),
      /** Present for a warning. If the attempt fails by killAtMs, it has ended for this reason. */
      warnsOf: z.strictObject({ reason: stopReason, killAtMs: instantMs }).optional(),
    })
    .describe("The worker is to send the signal to the attempt's processes, once."),
  'attempt.requeued': ofAttempt.describe(
    'The actor asked that its task run again. It is being stopped, and then waits again however it exits.',
  ),
  'attempt.preempted': ofAttempt
    .extend({ ...preemptionCause.shape, killAtMs: instantMs })
    .describe(
      'It is to make room for other work, after its warning and its grace period. Its task waits again.',
    ),
  'attempt.lost': ofAttempt
    .extend({ lapsesAtMs: instantMs })
    .describe(
      'Its node is dead, but it may still run until its lease has lapsed. It stays live, and its task waits for that.',
    ),
  'attempt.found': ofAttempt
    .extend({
      /** It had ended already, and its result is in the journal of a worker that has rebooted. */
      completed: z.literal(true).optional(),
    })
    .describe('The worker of a lost attempt came back in time, and it goes on.'),
  'attempt.released': ofAttempt
    .extend({ successor: endedAttempt.shape.successor })
    .describe(
      "Its processes are gone, and its resources are free or its successor's. It stays live until its output and results are stored.",
    ),
  'attempt.ended': endedAttempt.describe(
    'The process is gone, or its lease has lapsed. Holds all that billing needs.',
  ),
  'gang.settled': ofJob
    .extend({ verdict, failure: failure.optional() })
    .describe('The last member of a gang ended; the verdict holds for all.'),

  'preemption.reserved': ofBeneficiary
    .extend({
      /** Present for a bundle. */
      bundle: count.optional(),
      node: z.string(),
      resources,
      devices: z.array(deviceGrant).optional(),
      /** The position of the first of this run of events. */
      preemption: count,
      /** The project whose guarantee covers the work. */
      guarantee: z.string().optional(),
      untilMs: instantMs,
    })
    .describe(
      'Room is kept for a task or bundle, which is placed there once the victims are gone. A gang or group has one run of events.',
    ),
  'preemption.dropped': ofBeneficiary
    .extend({ preemption: count, because: z.enum(['withdrawn', 'node-unusable', 'expired']) })
    .describe('The room is no longer kept: the work no longer waits for it, or cannot use it.'),

  'tunnel.opened': ofAttempt
    .extend({ tunnel: z.string(), kind: tunnelKind, port: z.int().optional() })
    .describe(
      "The actor reached a task's terminal, ran a command beside it, or reached a port. No content is recorded.",
    ),

  'group.created': ofGroup
    .extend({ id: z.string(), owner: z.string(), strategy, priority: z.int(), bundles: z.array(demand) })
    .describe('A placement group joined the queue.'),
  'bundle.placed': ofGroup
    .extend({ bundle: count, node: z.string(), devices: z.array(deviceGrant).optional() })
    .describe(
      'A bundle holds resources on a node. All missing bundles are placed in one run of events, which group.placed ends.',
    ),
  'group.placed': ofGroup
    .extend({ preemption: afterPreemption.optional() })
    .describe('Every bundle has a node.'),
  'group.rescheduling': ofGroup
    .extend({
      node: z.string(),
      reason: z.enum(['node-lost', 'drained']),
      /** The node lives, and has lost only devices that they hold. */
      devicesOnly: z.literal(true).optional(),
      bundles: z.array(count),
      yieldAtMs: instantMs,
    })
    .describe(
      'These bundles are released and wait for new nodes. From yieldAtMs the group may give way to an older one.',
    ),
  'group.yielded': ofGroup
    .extend({ to: z.string() })
    .describe('The group released every bundle so that an older one can be repaired, and queues again.'),
  'group.preempted': ofGroup
    .extend(preemptionCause.shape)
    .describe('The group released every bundle to make room for other work, and queues again.'),
  'group.removed': ofGroup.describe(
    'Every bundle is released. An attempt that is still stopping holds its own resources until it ends.',
  ),

  'project.applied': z
    .strictObject({ project: z.string(), object: project })
    .describe('A Project was added or replaced.'),
  'nodetype.applied': z.strictObject({ type: nodeType }).describe('A node type was added or replaced.'),
  'deviceclass.applied': z
    .strictObject({ object: deviceClass })
    .describe('A DeviceClass was added or replaced.'),
  'slice.applied': z
    .strictObject({ object: resourceSlice })
    .describe('A ResourceSlice was added or replaced.'),
  'claim.applied': z
    .strictObject({ project: z.string(), name: z.string(), devices: deviceClaim })
    .describe('A ResourceClaim or ResourceClaimTemplate was added or replaced.'),
  'object.deleted': z
    .strictObject({ kind: objectKind, name: z.string(), project: z.string().optional() })
    .describe('An applied object was deleted.'),

  'token.created': z
    .strictObject({ token: z.string(), digest: z.string(), grant })
    .describe('A token was made. The secret itself is in no event.'),
  'token.bound': z
    .strictObject({ token: z.string(), account: z.string() })
    .describe('The jobs that the token submits from here on have this Unix account.'),
  'token.unbound': z
    .strictObject({ token: z.string() })
    .describe('The jobs that the token submits from here on have no Unix account.'),
  'token.revoked': z.strictObject({ token: z.string() }).describe('A token no longer works.'),
};

export type EventType = keyof typeof eventData;
export type EventData<T extends EventType> = z.infer<(typeof eventData)[T]>;

/** What a decision yields. */
export type Fact<T extends EventType = EventType> = { [K in T]: { type: K; data: EventData<K> } }[T];

export const eventEnvelope = z.strictObject({
  position: count,
  type: z.string(),
  /** Of this type's schema. */
  version: count,
  time: z.iso.datetime(),
  actor: z.string(),
  /** The command that was decided, with its idempotency key. */
  cause: z.strictObject({ command: z.string(), key: z.string().optional() }),
});
export type EventEnvelope = z.infer<typeof eventEnvelope>;

export type LedgerEvent<T extends EventType = EventType> = Omit<EventEnvelope, 'type'> & Fact<T>;
