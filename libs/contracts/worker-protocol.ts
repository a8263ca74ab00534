import { z } from 'zod';
import { measurements, placedAttempt, rendezvous } from './attempt.js';
import { errorBody } from './errors.js';
import { jobSpec } from './job.js';
import { cursor } from './ledger.js';
import { LIMITS } from './limits.js';
import { count, id, instantMs, name, sha256 } from './names.js';
import { nodeOffer, workerView } from './node.js';
import { MAX_DURATION_MS } from './quantity.js';

/** The gateway's WebSocket path. Each frame is one JSON message. */
export const WORKER_PATH = '/v1/worker';
export const KEEPALIVE_MS = 5000;

/**
 * A worker keeps what it knows of an attempt until its desired state no longer lists that attempt,
 * and repeats the latest report on every new connection. That removal is the acknowledgement.
 */
export const attemptReport = z.discriminatedUnion('kind', [
  /** Sent in the `admit` phase, with a free port from task 0 of a gang; and before any slow start. */
  z.strictObject({ kind: z.literal('admitted'), attempt: id, port: z.int().min(1).max(65_535).optional() }),
  z.strictObject({ kind: z.literal('started'), attempt: id, startedAtMs: instantMs }),
  z.strictObject({
    kind: z.literal('declined'),
    attempt: id,
    reason: z.enum(['shutting-down', 'task-limit', 'load']),
    idle: z.boolean(),
    neededBytes: count.optional(),
    freeBytes: count.optional(),
  }),
  /** Sent once the whole process tree is gone and all output is stored. */
  measurements.extend({
    kind: z.literal('ended'),
    attempt: id,
    /** `STOPPED`: the worker signalled it, or never started it, on request. `LOST`: the worker died under it. */
    reason: z.enum(['EXITED', 'OOM', 'TIMEOUT', 'START_FAILED', 'STOPPED', 'LOST']),
  }),
]);
export type AttemptReport = z.infer<typeof attemptReport>;

export const logChunk = z.strictObject({
  attempt: id,
  /** Numbers the attempt's chunks from 0. A chunk that is sent again is stored once. */
  index: count.max(2 ** 31 - 1),
  stream: z.enum(['stdout', 'stderr']),
  data: z.base64().max(Math.ceil(LIMITS.logChunkBytes / 3) * 4),
});
export type LogChunk = z.infer<typeof logChunk>;

export const hello = z.strictObject({
  type: z.literal('hello'),
  protocol: z.literal(1),
  token: z.string().max(512),
  node: name,
  /** Made once with the worker's folder, so that two machines under one name are told apart. */
  journal: id,
  /** Counts the journal's connections, so that a delayed `hello` cannot displace a later one. */
  generation: count,
  offer: nodeOffer,
  /** Attempts that are admitted or have processes. */
  active: z.array(id),
  /** Attempts that are over, and not yet removed. */
  finished: z.array(id),
  shuttingDown: z.boolean().optional(),
  /** The stamp of the last desired state. If the ledger lacks that event, it was restored from a backup. */
  seen: cursor.optional(),
});
export type Hello = z.infer<typeof hello>;

export const selfDrain = z.strictObject({
  reason: z.enum(['shutdown', 'preemption']),
  deadlineMs: count.max(MAX_DURATION_MS).optional(),
});

/** From a worker: `hello`, and the rest only after `welcome`. */
export const workerMessage = z.discriminatedUnion('type', [
  hello,
  /** At once after `welcome` or `probe`, on meaningful change, soon after a decline, and every KEEPALIVE_MS. */
  workerView.extend({ type: z.literal('view') }),
  z.strictObject({ type: z.literal('reports'), reports: z.array(attemptReport).max(500) }),
  logChunk.extend({ type: z.literal('log') }),
  /** Asks for the bytes of a shipped folder from `offset` on. */
  z.strictObject({ type: z.literal('fetch'), attempt: id, offset: count }),
  selfDrain.extend({ type: z.literal('drain') }),
  z.strictObject({ type: z.literal('goodbye') }),
]);
export type WorkerMessage = z.infer<typeof workerMessage>;

/**
 * One attempt in a node's desired state. An empty `command` stands for the command and environment of the
 * job's first attempt in the same message, so that a large spec is not repeated for each task.
 */
export const assignment = placedAttempt.extend({
  ...jobSpec.pick({
    command: true,
    env: true,
    cwd: true,
    workdir: true,
    secrets: true,
    timeoutMs: true,
    tasks: true,
  }).shape,
  /** `admit`: reserve room and report, but start nothing. `stop`: SIGTERM now, SIGKILL after `graceMs`. */
  phase: z.enum(['admit', 'run', 'stop']),
  graceMs: count,
  gang: z.boolean(),
  /** Present for a gang once it is cleared. */
  leader: rendezvous.optional(),
});
export type Assignment = z.infer<typeof assignment>;

const stamp = { connection: id, position: count, hash: sha256.optional() };

export const gatewayMessage = z.discriminatedUnion('type', [
  /** The whole desired state. Whatever is not listed is killed at once and forgotten. */
  z.strictObject({ type: z.literal('welcome'), ...stamp, attempts: z.array(assignment) }),
  z.strictObject({ type: z.literal('change'), ...stamp, put: z.array(assignment), remove: z.array(id) }),
  /** The ledger has given these up. Kill them and, once they are gone, say `hello` again. */
  z.strictObject({ type: z.literal('purge'), attempts: z.array(id) }),
  /** The `hello` was refused, and the connection closes. */
  errorBody.extend({ type: z.literal('refused') }),
  /** A message was not understood. */
  z.strictObject({ type: z.literal('error'), message: z.string() }),
  z.strictObject({ type: z.literal('probe') }),
  /** Answers a view, or a `hello` that has to wait, so that a worker can tell a stalled connection. */
  z.strictObject({ type: z.literal('heard') }),
  /** This chunk and all before it are stored. */
  z.strictObject({ type: z.literal('logged'), attempt: id, index: count }),
  /** Answers `fetch`. Without `totalBytes` there is no such folder. */
  z.strictObject({
    type: z.literal('fetched'),
    attempt: id,
    digest: sha256,
    offset: count,
    data: z.base64(),
    totalBytes: count.optional(),
  }),
]);
export type GatewayMessage = z.infer<typeof gatewayMessage>;
