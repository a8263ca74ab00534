/**
 * What a worker and a gateway say to each other: one JSON message in each WebSocket frame.
 *
 * The two are upgraded at different times, so every message is spelled out here and none is derived from the
 * ledger's schemas: a field reaches the wire only by being added to this file. Each side drops the fields and the
 * message types that it does not know. A change that a peer may not ignore, such as a new phase or kind of report,
 * needs a new protocol version, and may be sent only on connections that have agreed on it.
 */
import { z } from 'zod';
import { resourceSlice } from './devices/index.js';
import { BerthError } from './errors.js';
import { imageDigest, imageOffer, imageSpec } from './image.js';
import { LIMITS } from './limits.js';
import { count, dictionary, id, instantMs, labelKey, labels, name, sha256, text } from './names.js';
import { parse, parseJson } from './parse.js';
import { MAX_BYTES, MAX_DURATION_MS, MAX_MILLIS } from './quantity.js';
import { signalName, signalTarget } from './signal.js';
import { portNumber, tunnelKind } from './tunnel.js';
import { attemptReading, MAX_READINGS, percent } from './usage.js';

export const WORKER_PATH = '/v1/worker';
/** Below this, a gateway passes the requests that have a job's token on to gcs. */
export const CALLBACK_PATH = '/callback';
export const KEEPALIVE_MS = 5000;

const protocolRange = z
  .object({ oldest: count, newest: count })
  .refine(({ oldest, newest }) => oldest <= newest, 'oldest must not be above newest');
export type ProtocolRange = z.infer<typeof protocolRange>;

/**
 * 1: a peer refuses whatever it does not know, so nothing new may be sent to it.
 * 2: a peer ignores what it does not know, the worker offers a range of versions, and it enforces leases. Its
 *    bytes travel beside the socket, as the operations of api/bytes.ts.
 */
const GATEWAY_PROTOCOLS: ProtocolRange = { oldest: 1, newest: 2 };
export const WORKER_PROTOCOLS: ProtocolRange = { oldest: 2, newest: 2 };

/** For a strict schema that is not the protocol's own. */
function ignoringUnknownFields<S extends z.ZodType>(schema: S): z.ZodType<z.output<S>> {
  return z.preprocess((input) => {
    const issues = schema.safeParse(input).error?.issues;
    if (!issues) return input;
    const copy: unknown = structuredClone(input);
    for (const issue of issues.filter((each) => each.code === 'unrecognized_keys')) {
      const parent = issue.path.reduce((value, step) => Reflect.get(value, step), copy as object);
      for (const key of issue.keys) Reflect.deleteProperty(parent, key);
    }
    return copy;
  }, schema);
}

/** gcs records it, so it must allow nothing that `nodeOffer` refuses. */
const offer = z.object({
  resources: z.object({
    cpuMillis: count.max(MAX_MILLIS),
    memoryBytes: count.max(MAX_BYTES),
    custom: dictionary(labelKey, count.max(MAX_MILLIS)).optional(),
  }),
  labels,
  address: text(253).min(1),
  maxTasks: z.int().min(1).max(100_000),
  admitsWhenIdle: z.boolean().optional(),
  usableBytes: count.optional(),
  /** In the format of Kubernetes, which has a version of its own. */
  slices: z.array(ignoringUnknownFields(resourceSlice)).optional(),
  version: text(64).min(1).optional(),
  isolation: z.enum(['isolated', 'exclusive', 'shared']).optional(),
  allowsAccounts: z.boolean().optional(),
  queuesAhead: z.boolean().optional(),
  images: ignoringUnknownFields(imageOffer).optional(),
});

/** The part of `hello` that is the same in every version. */
const introduction = z.object({
  type: z.literal('hello'),
  node: name,
  /** The one version that the worker speaks, or a range to choose from. */
  protocol: z.union([count, protocolRange]),
});

export const healthProblem = text(500).min(1);

export const hello = introduction.extend({
  token: z.string().max(512),
  /** Made once with the worker's journal, and copied with it. */
  journal: id,
  /**
   * Names the worker's lock on its folder, on this machine, so no copy of any file has it. A process
   * that shows the lock of an earlier one proves that one gone, and has accounted for all its keepers.
   */
  lock: id.optional(),
  /** Counts the journal's connections, so that a delayed `hello` cannot displace a later one. */
  generation: count,
  offer,
  /** Attempts that are admitted or have processes. */
  active: z.array(id),
  /** Attempts that are over, and not yet removed. */
  finished: z.array(id),
  /** After a reboot, those of them that were seen to end. That holds whoever has the journal, unlike a loss. */
  completed: z.array(id).optional(),
  shuttingDown: z.boolean().optional(),
  /** What the health command last found wrong. */
  problem: healthProblem.optional(),
  /** The stamp of the last desired state. If the ledger lacks that event, it was restored from a backup. */
  seen: z.object({ position: count, hash: sha256 }).optional(),
});
export type Hello = z.infer<typeof hello>;

/**
 * A worker keeps what it knows of an attempt until its desired state no longer lists that attempt,
 * and repeats the latest report on every new connection. That removal is the acknowledgement.
 */
export const attemptReport = z.discriminatedUnion('kind', [
  /** Sent in the `admit` phase, with a free port from task 0 of a gang, once it has its image; and before any slow start. */
  z.object({ kind: z.literal('admitted'), attempt: id, port: z.int().min(1).max(65_535).optional() }),
  z.object({
    kind: z.literal('started'),
    attempt: id,
    startedAtMs: instantMs,
    imageDigest: imageDigest.optional(),
  }),
  z.object({
    kind: z.literal('declined'),
    attempt: id,
    reason: z.enum(['shutting-down', 'task-limit', 'load']),
    idle: z.boolean(),
    neededBytes: count.optional(),
    freeBytes: count.optional(),
  }),
  /** Sent once the whole process tree is gone, and all output and results are stored. */
  z.object({
    exitCode: z.int().optional(),
    signal: text(32).optional(),
    message: text(2048).optional(),
    startedAtMs: instantMs.optional(),
    /** `startedAtMs` and the time that a monotonic clock has counted since. */
    endedAtMs: instantMs.optional(),
    pausedMs: count.optional(),
    cpuMs: count.optional(),
    peakMemoryBytes: count.optional(),
    meanGpuPercent: percent.optional(),
    sharedGpu: z.literal(true).optional(),
    peakGpuMemoryBytes: count.optional(),
    outputBytes: count.optional(),
    lostOutputBytes: count.optional(),
    results: z
      .object({
        stored: z.object({ digest: sha256, files: count, bytes: count }).optional(),
        kept: z.object({ path: text(4096), forMs: count.max(MAX_DURATION_MS), cause: text(512) }).optional(),
        lost: text(512).optional(),
      })
      .optional(),
    imageDigest: imageDigest.optional(),
    noImage: z.literal(true).optional(),
    kind: z.literal('ended'),
    attempt: id,
    /** `STOPPED`: the worker signalled it, or never started it, on request. `LOST`: the worker died under it. */
    reason: z.enum(['EXITED', 'OOM', 'TIMEOUT', 'START_FAILED', 'STOPPED', 'LOST']),
  }),
  /** Its processes are gone, but its output or results take a while. */
  z.object({ kind: z.literal('released'), attempt: id }),
  /** What the tag of its image stands for. It then waits for an assignment with the job's digest, which may be another. */
  z.object({ kind: z.literal('resolved'), attempt: id, digest: imageDigest }),
  /** Its image takes a while to resolve or pull. */
  z.object({ kind: z.literal('pulling'), attempt: id }),
  /** It was queued ahead, and will never be started. */
  z.object({ kind: z.literal('returned'), attempt: id }),
]);
export type AttemptReport = z.infer<typeof attemptReport>;

/** How protocol 1 carries output. */
const logChunk = z.object({
  attempt: id,
  /** Numbers the attempt's chunks from 0. A chunk that is sent again is stored once. */
  index: count.max(2 ** 31 - 1),
  stream: z.enum(['stdout', 'stderr']),
  data: z.base64().max(Math.ceil(LIMITS.logChunkBytes / 3) * 4),
});
export type LogChunk = z.infer<typeof logChunk>;

export const selfDrain = z.object({
  reason: z.enum(['shutdown', 'preemption']),
  deadlineMs: count.max(MAX_DURATION_MS).optional(),
});

/** From a worker: `hello`, and the rest only after `welcome`. */
export const workerMessage = z.discriminatedUnion('type', [
  hello,
  /** At once after `welcome` or `probe`, on meaningful change, soon after a decline, and every KEEPALIVE_MS. */
  z.object({
    type: z.literal('view'),
    version: count,
    freeBytes: count.optional(),
    holding: count,
    /** On the clock that leases are counted by. */
    sentAtMs: z.number().optional(),
  }),
  /** After each run of the health command that fails, and the first that passes after those. */
  z.object({ type: z.literal('health'), problem: healthProblem.optional() }),
  z.object({ type: z.literal('reports'), reports: z.array(attemptReport).max(500) }),
  /** Answers `measure`, for those of the attempts that have processes. */
  z.object({
    type: z.literal('measured'),
    request: count,
    readings: z.array(attemptReading).max(MAX_READINGS),
  }),
  logChunk.extend({ type: z.literal('log') }),
  /** Protocol 1 asks so for the bytes of a shipped folder from `offset` on. */
  z.object({ type: z.literal('fetch'), attempt: id, offset: count }),
  selfDrain.extend({ type: z.literal('drain') }),
  /** Only when no process of any attempt is left. */
  z.object({ type: z.literal('goodbye') }),
]);
export type WorkerMessage = z.infer<typeof workerMessage>;

const assignedDevice = z.object({
  claim: z.string(),
  request: z.string(),
  driver: z.string(),
  pool: z.string(),
  device: z.string(),
  gpuIndex: count.optional(),
  gpuUuid: z.string().optional(),
  /** Others may use the device too. */
  shared: z.boolean().optional(),
});

const assignedSignal = z.object({
  id: z.string(),
  signal: signalName,
  to: signalTarget.optional(),
  /** A task that its worker has warned of its own drain is not warned again. */
  isWarning: z.boolean().optional(),
});
export type AssignedSignal = z.infer<typeof assignedSignal>;

/** One attempt in a node's desired state. */
const assignment = z.object({
  attempt: id,
  job: z.string(),
  project: z.string(),
  /** The Unix account that its owner's token is bound to. */
  account: z.string().optional(),
  task: count,
  tasks: count,
  /** Counts this task's attempts, from 1. */
  number: count,
  node: z.string(),
  resources: z.object({ cpuMillis: count, memoryBytes: count }),
  devices: z.array(assignedDevice).optional(),
  /** If it has a GPU: the others that its gang or group has on this node. */
  peerGpus: z.array(assignedDevice.omit({ claim: true, request: true, shared: true })).optional(),
  /** Empty in a frame, if it and `env` are those of the job's first attempt in that frame. That one's is empty only for an image's own. */
  command: z.array(z.string()),
  env: z.record(z.string(), z.string()).optional(),
  /** Left out of a frame together with `env`. */
  image: ignoringUnknownFields(imageSpec).optional(),
  cwd: z.string().optional(),
  workdir: sha256.optional(),
  /** Left out of a frame together with `env`. */
  toolchain: z.record(z.string(), z.string()).optional(),
  environment: sha256.optional(),
  /** The task has a row of a sweep. It starts only once that is read, and put in its command. */
  parameters: z.boolean().optional(),
  /** The digest of what the task's earlier attempts left in their folder, which this one starts from. */
  results: sha256.optional(),
  collect: z.array(z.string()).optional(),
  output: z.string().optional(),
  stdin: z.boolean().optional(),
  pty: z.object({ columns: count, rows: count }).optional(),
  port: z.boolean().optional(),
  jobToken: z.string().optional(),
  secrets: z.array(z.string()).optional(),
  /** It may change while the attempt runs, and always counts from the start. */
  timeoutMs: count.optional(),
  warning: z.object({ signal: signalName, beforeMs: count, to: signalTarget.optional() }).optional(),
  /** The latest few, oldest first. They stay listed, and each is sent to the task once. */
  signals: z.array(assignedSignal).optional(),
  /** It is paused this long after the cluster last confirmed the node. Without one, it never is. */
  leaseMs: count.optional(),
  /** `admit`: reserve room and report, but start nothing. `stop`: SIGTERM now, SIGKILL after `graceMs`. */
  phase: z.enum(['admit', 'run', 'stop']),
  graceMs: count,
  /** With `stop`, SIGTERM waits this long. */
  termInMs: count.optional(),
  gang: z.boolean(),
  /** Attempts with the same key can pass their room to each other. Only a worker that offers `queuesAhead` gets these three. */
  queue: z.string().optional(),
  /** It has no room of its own yet. */
  queuedAhead: z.boolean().optional(),
  /** It is to be returned, unless it has started. */
  recalled: z.boolean().optional(),
  /** Present for a gang once it is cleared. */
  leader: z.object({ address: z.string(), port: z.int() }).optional(),
});
export type Assignment = z.infer<typeof assignment>;

const tunnel = z.object({ tunnel: id, attempt: id, kind: tunnelKind, port: portNumber.optional() });
export type Tunnel = z.infer<typeof tunnel>;

const stamp = { connection: id, position: count, hash: sha256.optional() };

export const gatewayMessage = z.discriminatedUnion('type', [
  /**
   * The whole desired state. Whatever is not listed is killed at once and forgotten. It confirms the node as of when
   * its `hello` was sent.
   */
  z.object({
    type: z.literal('welcome'),
    ...stamp,
    /** The agreed version, for a worker that offered a range. */
    protocol: count.optional(),
    attempts: z.array(assignment),
    /** These are desired too. They did not fit the frame, and follow in changes. */
    later: z.array(id).optional(),
  }),
  z.object({ type: z.literal('change'), ...stamp, put: z.array(assignment), remove: z.array(id) }),
  /** The ledger has given these up. Kill them and, once they are gone, say `hello` again. */
  z.object({ type: z.literal('purge'), attempts: z.array(id) }),
  /** The `hello` was refused, and the connection closes. It is the same in every version. */
  z.object({ type: z.literal('refused'), code: z.string(), message: z.string(), retryable: z.boolean() }),
  /** A message of a known type could not be read. */
  z.object({ type: z.literal('error'), message: z.string() }),
  z.object({ type: z.literal('probe') }),
  /** Answers a view, so that a worker can tell a stalled connection. */
  z.object({
    type: z.literal('heard'),
    /** Renews every lease: on the view's clock, a time at which the ledger had not given the node up. */
    confirmedAtMs: z.number().optional(),
  }),
  /** Sent once. If it is lost, the tunnel's client hears nothing, and opens another. */
  tunnel.extend({ type: z.literal('tunnel') }),
  /** Asks what these attempts use now. */
  z.object({ type: z.literal('measure'), request: count, attempts: z.array(id) }),
  /** Answers `log`: this chunk and all before it are stored. */
  z.object({ type: z.literal('logged'), attempt: id, index: count }),
  /** Answers `fetch`. Without `totalBytes` there is no such folder. */
  z.object({
    type: z.literal('fetched'),
    attempt: id,
    digest: sha256,
    offset: count,
    data: z.base64(),
    totalBytes: count.optional(),
  }),
]);
export type GatewayMessage = z.infer<typeof gatewayMessage>;

export function formatProtocols({ oldest, newest }: ProtocolRange): string {
  return oldest === newest ? `protocol ${oldest}` : `protocols ${oldest} to ${newest}`;
}

/** The highest version that both speak. Without one, throws a refusal that says which side to upgrade. */
export function agreeOnProtocol({ node, protocol }: Pick<Hello, 'node' | 'protocol'>): number {
  const worker = typeof protocol === 'number' ? { oldest: protocol, newest: protocol } : protocol;
  const highest = Math.min(worker.newest, GATEWAY_PROTOCOLS.newest);
  if (highest >= worker.oldest && highest >= GATEWAY_PROTOCOLS.oldest) return highest;
  const remedy =
    worker.newest < GATEWAY_PROTOCOLS.oldest
      ? 'the worker is too old, so upgrade Berth on its machine'
      : "the worker is too new, so upgrade the cluster's services first";
  throw new BerthError(
    'unsupported-protocol',
    `worker ${node} speaks ${formatProtocols(worker)} and the gateway ${formatProtocols(GATEWAY_PROTOCOLS)}; ${remedy}`,
  );
}

/** For one frame, so that a large spec is not repeated for each task. A task with a command of its own keeps it. */
export function omitRepeatedCommands(assignments: Assignment[]): Assignment[] {
  const firstOfJob = new Map<string, Assignment>();
  return assignments.map((each) => {
    const first = firstOfJob.get(each.job);
    if (!first) firstOfJob.set(each.job, each);
    const isRepeat = first?.command === each.command && first.env === each.env;
    return isRepeat ? { ...each, command: [], env: undefined, toolchain: undefined, image: undefined } : each;
  });
}

function restoreRepeatedCommands(assignments: Assignment[]): void {
  const firstOfJob = new Map<string, Assignment>();
  for (const each of assignments) {
    const first = firstOfJob.get(each.job);
    if (!first) firstOfJob.set(each.job, each);
    if (each.command.length > 0 || each.image) continue;
    if (!first) throw new BerthError('invalid', `command: is missing for the attempt ${each.attempt}`);
    each.command = first.command;
    each.env = first.env;
    each.toolchain = first.toolchain;
    each.image = first.image;
  }
}

function typeOf(json: unknown): unknown {
  return typeof json === 'object' && json !== null && 'type' in json ? json.type : undefined;
}

function isOfUnknownType({ options }: typeof workerMessage | typeof gatewayMessage, json: unknown): boolean {
  const type = typeOf(json);
  return typeof type === 'string' && !options.some(({ shape }) => shape.type.value === type);
}

/** Nothing for a type that is not known. Throws `invalid`, or `unsupported-protocol` for a `hello`. */
export function decodeWorkerMessage(frame: string): WorkerMessage | undefined {
  const json = parseJson(frame);
  if (isOfUnknownType(workerMessage, json)) return undefined;
  // The version is checked first, since the rest of another version's hello may look different.
  if (typeOf(json) === 'hello') agreeOnProtocol(parse(introduction, json));
  return parse(workerMessage, json);
}

/** Nothing for a type that is not known. Throws `invalid`. */
export function decodeGatewayMessage(frame: string): GatewayMessage | undefined {
  const json = parseJson(frame);
  if (isOfUnknownType(gatewayMessage, json)) return undefined;
  const message = parse(gatewayMessage, json);
  if (message.type === 'welcome') restoreRepeatedCommands(message.attempts);
  if (message.type === 'change') restoreRepeatedCommands(message.put);
  return message;
}
