import { z } from 'zod';
import { resources } from './demand.js';
import { resourceSlice } from './devices/index.js';
import { imageOffer } from './image.js';
import { count, id, instantMs, labels, text } from './names.js';

export const nodeState = z.enum(['ALIVE', 'DRAINING', 'DEAD', 'RETIRED']);
export type NodeState = z.infer<typeof nodeState>;

/**
 * `isolated`: its tasks cannot reach those of another project. `exclusive`: they could, so it runs those of one
 * project at a time. `shared`: they can, and its operator allows that.
 */
export const isolation = z.enum(['isolated', 'exclusive', 'shared']);
export type Isolation = z.infer<typeof isolation>;

const ISOLATIONS: Record<Isolation, string> = {
  isolated: 'kept apart',
  exclusive: 'not apart, one at a time',
  shared: 'not apart, mixed',
};

/** What a node does with projects. */
export function formatIsolation(kind: Isolation): string {
  return ISOLATIONS[kind];
}

/** What a worker brings to the cluster. */
export const nodeOffer = z.strictObject({
  resources,
  labels,
  /** Where the other members of a gang reach this machine. */
  address: text(253).min(1),
  maxTasks: z.int().min(1).max(100_000),
  /** True only under a memory limit of the worker's own. Absent means false. */
  admitsWhenIdle: z.boolean().optional(),
  /** Present when less than the offered memory can ever be free. Escalation goes no higher. */
  usableBytes: count.optional(),
  slices: z.array(resourceSlice).optional(),
  /** The release of Berth that the worker runs. A worker of protocol 1 does not say. */
  version: text(64).min(1).optional(),
  /** Absent in what release 0.1.0 recorded, which means `shared`. */
  isolation: isolation.optional(),
  /** It runs a job under the Unix account that its owner's token is bound to. */
  allowsAccounts: z.boolean().optional(),
  /** It can hold attempts that are queued ahead. */
  queuesAhead: z.boolean().optional(),
  /** Absent, it runs no images. */
  images: imageOffer.optional(),
});
export type NodeOffer = z.infer<typeof nodeOffer>;

/** For people: what a worker can keep apart, and what it lets jobs do. */
export function describeAbilities({
  isolation: kind,
  allowsAccounts,
  images,
}: Pick<NodeOffer, 'allowsAccounts' | 'images'> & { isolation: Isolation }): Record<
  string,
  string | undefined
> {
  const usable = images?.problem ? undefined : images;
  return {
    Projects: formatIsolation(kind),
    Accounts: allowsAccounts ? "runs a job under its owner's account" : 'not allowed',
    Images: usable ? 'runs them' : `cannot run them: ${images?.problem ?? 'its worker is too old'}`,
    'GPUs in images': usable?.gpuProblem && `cannot pass them in: ${usable.gpuProblem}`,
    'Local images': usable && (usable.sourceFolders?.join(', ') || 'not allowed'),
    Mounts: usable && (usable.mountFolders?.join(', ') || "only of a task's home"),
  };
}

/** `shutdown` is a worker draining itself; it alone is lifted when the worker comes back. */
export const drainReason = z.enum(['maintenance', 'preemption', 'idle', 'shutdown']);
export type DrainReason = z.infer<typeof drainReason>;

export const drain = z.strictObject({
  reason: drainReason,
  /** When what still runs is killed. Without one, work may take as long as it needs. */
  deadlineAtMs: instantMs.optional(),
  /** How long before the deadline work gets SIGTERM. */
  graceMs: count,
});
export type Drain = z.infer<typeof drain>;

/** A drain that is yet to begin. */
export const maintenance = drain.extend({ atMs: instantMs });
export type Maintenance = z.infer<typeof maintenance>;

const declineReason = z.enum(['shutting-down', 'task-limit', 'load', 'unacknowledged']);

export const pause = z.strictObject({
  reason: declineReason,
  /** A keepalive is newer than the decline if it has a higher version, or comes on a later connection. */
  connection: id,
  viewVersion: count,
  /** Whether the worker held nothing when it declined. */
  idle: z.boolean(),
  neededBytes: count.optional(),
  freeBytes: count.optional(),
});
export type Pause = z.infer<typeof pause>;

/** A worker's live state. Every one is also a keepalive. */
export const workerView = z.strictObject({
  /** Rises with each view on one connection, from 1. */
  version: count,
  /** Absent when the worker cannot read it. */
  freeBytes: count.optional(),
  /** Attempts that are admitted, running or still uploading their output. */
  holding: count,
});
export type WorkerView = z.infer<typeof workerView>;

/** A view as published on `berth.v1.views.<node>`. */
export const nodeView = workerView.extend({ node: z.string(), connection: id });
export type NodeView = z.infer<typeof nodeView>;
