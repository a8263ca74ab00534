/**
 * The operations that carry bytes: output, input, folders, results and tunnels. gcs serves them off the thread that
 * decides. A client posts them to gcs and a worker to a gateway, as `/v1/bytes/<name>`. A request and its answer are
 * each one packet. Every one of them is safe to repeat.
 */
import { z } from 'zod';
import { BerthError } from '../errors.js';
import { LIMITS } from '../limits.js';
import { count, id, instantMs, sha256 } from '../names.js';
import { didYouMean, parseJson } from '../parse.js';
import { nothing, operation, waitMs } from './operation.js';

export const BYTES_PATH = '/v1/bytes';

const ordinal = count.max(2 ** 31 - 1);

export const outputStream = z.enum(['stdout', 'stderr']);
export type OutputStream = z.infer<typeof outputStream>;

/** Describes the next `bytes` of a packet's body. */
const chunkHeader = z.object({
  attempt: id,
  /** Numbers the attempt's chunks from 0, over both streams. */
  index: ordinal,
  stream: outputStream,
  bytes: count.max(LIMITS.blobBytes),
  /** How much the attempt had written to this stream before. A jump shows a gap. Release 0.1.0 did not record it. */
  offset: count.optional(),
  /** When it was written, by its node's clock. Release 0.1.0 did not record it. */
  atMs: instantMs.optional(),
});
export type ChunkHeader = z.infer<typeof chunkHeader>;

const storedChunk = chunkHeader.extend({ cursor: count, task: count, number: count });
export type StoredChunk = z.infer<typeof storedChunk>;

/** A file is read and written in parts of `LIMITS.blobBytes`, of which only the last may be shorter. */
const filePart = z.object({ digest: sha256, totalBytes: count });

/** A row may leave out the empty values at its end. */
const tableColumns = z.object({ columns: z.array(z.string()) });

/** `offset` is where the body starts. With `end`, nothing follows the body. */
const written = { offset: count, end: z.boolean().optional(), waitMs };
/** All before `offset` is taken. If that is not the whole body, the reader lags: send the rest, and `end`, again. */
const taken = z.object({ offset: count });
/** The body starts at the offset that was asked for, and is empty if the wait ran out. */
const received = z.object({ ended: z.boolean() });

const channel = z.object({ tunnel: id, channel: ordinal });

/** A channel of a tunnel is a pipe each way between its client and its worker. It exists once either names it. */
const tunnelOperations = {
  'tunnel.write': operation('submitter', "Writes to a tunnel's channel.", channel.extend(written), taken),
  'tunnel.read': operation(
    'submitter',
    "Reads from a tunnel's channel, and lets go of all before the offset.",
    channel.extend({ offset: count, waitMs }),
    received,
  ),
  'tunnel.close': operation(
    'submitter',
    'Leaves a channel, or without one the tunnel. The other side reads what is left, and then gets `tunnel-closed`.',
    channel.partial({ channel: true }),
    nothing,
  ),
};

export const clientByteOperations = {
  'output.read': operation(
    'reader',
    "A job's output after a cursor, or with `before` the page that ends before one. Can wait for more. `done` means " +
      'that the job has ended and nothing is left. With `hold`, the owner of an attached job keeps what follows ' +
      '`after` from being cut, for a minute.',
    z.strictObject({
      job: id,
      task: count.optional(),
      /** Which of a task's attempts, from 1. */
      number: count.optional(),
      after: count.default(0),
      before: count.optional(),
      /** Leaves out what was written later, by its node's clock. */
      untilMs: instantMs.optional(),
      hold: z.boolean().optional(),
      waitMs,
    }),
    z.object({ chunks: z.array(storedChunk), next: count, done: z.boolean() }),
  ),
  'output.hold': operation(
    'submitter',
    'Renews the hold of `output.read` without reading.',
    z.strictObject({ job: id, after: count }),
    nothing,
  ),
  'input.write': operation(
    'submitter',
    "Adds to a job's standard input. It runs only a little ahead of the task. Refused as `job-ended` after the job.",
    z.strictObject({ job: id, ...written }),
    taken,
  ),
  'environment.put': operation(
    'submitter',
    "Stores the body, and gives the digest that the caller's jobs name as their `environment`. Only their workers can read it.",
    nothing,
    z.object({ digest: sha256 }),
  ),
  'parameters.list': operation(
    'reader',
    'Rows of a sweep, in the order asked for: each a line of the body, with a JSON array of its values. If they do not ' +
      'all fit, ask again for the rest. A job that is no sweep has no columns.',
    z.strictObject({ job: id, indexes: z.array(count).max(LIMITS.rowsAtOnce) }),
    tableColumns,
  ),
  'objects.put': operation(
    'submitter',
    "Stores the body, a gzipped JSON array of objects, and gives the digest that the caller's `apply` names among its `parts`.",
    nothing,
    z.object({ digest: sha256 }),
  ),
  'results.read': operation(
    'reader',
    "One part of a task's results, which are a .tar.gz.",
    z.strictObject({ job: id, task: count, digest: sha256, part: ordinal }),
    filePart,
  ),
  ...tunnelOperations,
};

/** A gateway refuses as `unknown-attempt` what names no live attempt of the worker's node. */
export const workerByteOperations = {
  'output.stage': operation(
    'service',
    'Stores large chunks ahead of `output.append`: the `blobsOf` the body, from `index` on. Several may be in flight.',
    z.object({ attempt: id, index: ordinal }),
    nothing,
  ),
  'output.append': operation(
    'service',
    'Makes chunks readable. The body has the bytes of those that are not staged. An attempt may have one of these in ' +
      'flight. Nothing was taken of the `deferred` attempts, whose reader lags or which are not known to be live.',
    z.object({ chunks: z.array(chunkHeader.extend({ staged: z.boolean().optional() })).max(1000) }),
    z.object({ deferred: z.array(id) }),
  ),
  'input.read': operation(
    'service',
    "The job's standard input from an offset. Refused as `input-dropped` if that part is no longer kept.",
    z.object({ attempt: id, offset: count, waitMs }),
    received,
  ),
  'file.read': operation(
    'service',
    'One part of what the attempt starts from. Refused as `unknown-file` if the cluster lacks it.',
    z.object({ attempt: id, kind: z.enum(['workdir', 'environment', 'results']), part: ordinal }),
    filePart,
  ),
  'parameters.read': operation(
    'service',
    "The row of the attempt's task, as a JSON array of its values.",
    z.object({ attempt: id }),
    tableColumns,
  ),
  'results.limit': operation(
    'service',
    'The largest results that the cluster stores.',
    z.object({ attempt: id }),
    z.object({ maxBytes: count }),
  ),
  'results.put': operation(
    'service',
    "One part of the attempt's results. Several may be in flight. Refused as `too-large` past the limit.",
    z.object({ attempt: id, part: ordinal }),
    nothing,
  ),
  'results.commit': operation(
    'service',
    'The parts that were put make up this file.',
    z.object({ attempt: id, digest: sha256, totalBytes: count }),
    nothing,
  ),
  ...tunnelOperations,
};

type Catalogue = typeof clientByteOperations & typeof workerByteOperations;
export type ClientByteName = keyof typeof clientByteOperations;
export type WorkerByteName = keyof typeof workerByteOperations;
export type ByteName = keyof Catalogue;
export type ByteInput<N extends ByteName> = z.input<Catalogue[N]['input']>;
export type CheckedByteInput<N extends ByteName> = z.output<Catalogue[N]['input']>;

/** Throws unless the catalogue has an operation of this name. */
export function byteOperationOf<C extends object>(catalogue: C, name: string): keyof C {
  if (Object.hasOwn(catalogue, name)) return name as keyof C;
  const typed = JSON.stringify(name.slice(0, 80));
  const hint = didYouMean(name, Object.keys(catalogue));
  throw new BerthError('unknown-operation', `no operation on bytes is named ${typed}${hint}`);
}

export interface ByteAnswer<N extends ByteName> {
  result: z.output<Catalogue[N]['result']>;
  body: Uint8Array;
}

/** Tries again through any outage, until the signal fires. Throws a refusal as a `BerthError`. */
export type ByteCall<Names extends ByteName> = <N extends Names>(
  name: N,
  input: ByteInput<N>,
  options?: { body?: Uint8Array; signal?: AbortSignal },
) => Promise<ByteAnswer<N>>;

/** What a gateway vouches for about an attempt that a worker names. */
export interface AttemptFacts {
  job: string;
  task: number;
  number: number;
  /** Of the event that placed it. */
  position: number;
  owner: string;
  /** Its job's submitter waits for all the output, and may keep it waiting. */
  attached?: boolean;
  workdir?: string;
  environment?: string;
  /** The digest of its sweep's table. */
  parameters?: string;
  /** The digest of the results that it starts from. */
  results?: string;
}

/** The JSON of a packet on the bus. `worker` comes from a gateway, with the service token. */
export interface ByteRequest {
  token: string;
  input: unknown;
  worker?: { node: string; attempts: Record<string, AttemptFacts> };
}

/** Shipped folders and parameters are known by their digest alone. The others are reached only through their owner or job. */
export const fileKeys = {
  workdir: (digest: string): string => digest,
  parameters: (digest: string): string => `parameters/${digest}`,
  environment: (owner: string, digest: string): string => `environment/${owner}/${digest}`,
  objects: (owner: string, digest: string): string => `objects/${owner}/${digest}`,
  results: (job: string, task: number, digest: string): string => `results/${job}/${task}/${digest}`,
};

/** Cuts bytes into blobs, of which only the last may be short. */
export function blobsOf(data: Uint8Array): Uint8Array[] {
  const { blobBytes } = LIMITS;
  const length = Math.ceil(data.length / blobBytes);
  return Array.from({ length }, (_, place) => data.subarray(place * blobBytes, (place + 1) * blobBytes));
}

export interface Packet {
  json: unknown;
  body: Uint8Array;
}

const LENGTH_BYTES = 4;
export const NO_BYTES = new Uint8Array(0);

/** The length of the JSON in four bytes, big-endian; the JSON; and then the body. */
export function encodePacket(json: unknown, ...body: Uint8Array[]): Uint8Array<ArrayBuffer> {
  const pieces = [new TextEncoder().encode(JSON.stringify(json)), ...body];
  const packet = new Uint8Array(pieces.reduce((sum, { length }) => sum + length, LENGTH_BYTES));
  new DataView(packet.buffer).setUint32(0, pieces[0]?.length ?? 0);
  let offset = LENGTH_BYTES;
  for (const piece of pieces) {
    packet.set(piece, offset);
    offset += piece.length;
  }
  return packet;
}

export function decodePacket(packet: Uint8Array): Packet {
  const view = new DataView(packet.buffer, packet.byteOffset, packet.length);
  const end = packet.length < LENGTH_BYTES ? Infinity : LENGTH_BYTES + view.getUint32(0);
  if (end > packet.length)
    throw new BerthError('invalid', 'the packet does not start with the length of its JSON, in four bytes');
  const json = parseJson(new TextDecoder().decode(packet.subarray(LENGTH_BYTES, end)));
  return { json, body: packet.subarray(end) };
}
