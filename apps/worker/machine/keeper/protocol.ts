// The worker's half of the protocol that ../../keeper/Protocol.pm describes.
import { z } from 'zod';
import type { SignalTarget } from '#contracts';
import type { ContainerRequest } from '../container/plan.js';
import { decodeAs } from '../read-text.js';

export const KEEPER_PROTOCOL_VERSION = 2;
const LENGTH_BYTES = 4;

export type RunRequest = Partial<ContainerRequest> & {
  attempt: string;
  /** The path of the attempt's spool files, less their extensions. */
  spoolPrefix: string;
  cgroup?: string;
  /** It reserved no memory, and so is the first that the kernel kills. */
  unreserved?: 1;
  uid?: number;
  /** The primary group comes first. */
  groups?: number[];
  /** Each source, and then its target. */
  sandbox?: string[];
  cwd: string;
  command: string[];
  /** Changes since the keeper's last run: `NAME=value` sets a variable, and `NAME` removes one. */
  env: string[];
  /** Files that get the output too, from `cwd`. */
  stdoutFile?: string;
  stderrFile?: string;
  /** Its standard input comes by `input` messages. */
  stdin?: 1;
  /** Its terminal's columns and rows. */
  pty?: number[];
  timeoutMs?: number;
  graceMs: number;
  /** The number of the signal that comes this long before the timeout. */
  warningSignal?: number;
  warningMs?: number;
  warningTo?: SignalTarget;
  leaseEndsAtMs?: number;
  /** How long the task goes on without a worker. */
  orphanMs?: number;
  /** What the keeper tells the next worker, whose journal may be gone. */
  memo: string;
};

export type KeeperRequest =
  | { kind: 'hello'; version: number }
  | ({ kind: 'run' } & RunRequest)
  | { kind: 'renew'; leaseEndsAtMs: number }
  | { kind: 'stop'; warnAtMs?: number; termAtMs: number; killAtMs: number }
  | { kind: 'retime'; timeoutMs: number }
  | { kind: 'signal'; id: string; number: number; to?: SignalTarget; isWarning?: 1 }
  | { kind: 'input'; offset: number; data: Uint8Array; end?: 1 }
  | { kind: 'retire' };

export type RelayKind = 'terminal' | 'exec';

type Fields = Record<string, string | number | Uint8Array | string[] | number[] | undefined>;

export function encodeFrame(fields: Fields): Buffer {
  const texts: (string | Uint8Array)[] = [];
  for (const [name, value] of Object.entries(fields)) {
    if (Array.isArray(value)) texts.push(name, value.map((item) => `${item}\0`).join(''));
    else if (value !== undefined) texts.push(name, value instanceof Uint8Array ? value : String(value));
  }
  const bodyBytes = texts.reduce((sum, text) => sum + LENGTH_BYTES + Buffer.byteLength(text), 0);
  const frame = Buffer.allocUnsafe(LENGTH_BYTES + bodyBytes);
  let offset = frame.writeUInt32BE(bodyBytes);
  for (const text of texts) {
    if (typeof text !== 'string') frame.set(text, offset + LENGTH_BYTES);
    const bytes = typeof text === 'string' ? frame.write(text, offset + LENGTH_BYTES) : text.length;
    offset = frame.writeUInt32BE(bytes, offset) + bytes;
  }
  return frame;
}

const stoppedFor = z.enum(['STOPPED', 'TIMEOUT']).optional();
/** The one in force, or 0 for none. Absent while it is the request's. */
const timeoutMs = z.int().optional();

/** What a keeper has done about its task's deadlines. `pausedMs` is of the pauses that are over. */
const enforced = z.object({
  paused: z.boolean(),
  pausedMs: z.int(),
  stoppedFor,
  stoppedBySignal: z.boolean().optional(),
  timeoutMs,
});
export type Enforced = z.infer<typeof enforced>;

const keeperMessage = z.discriminatedUnion('kind', [
  z.object({ kind: z.literal('hello'), version: z.int(), attempt: z.string(), memo: z.string().optional() }),
  enforced.extend({ kind: z.literal('enforced') }),
  z.object({ kind: z.literal('started'), pid: z.int() }),
  z.object({ kind: z.literal('output') }),
  /** Without an offset, the task takes no more. */
  z.object({ kind: z.literal('input'), offset: z.int().optional() }),
  z.object({ kind: z.literal('log'), text: z.string() }),
  z.object({
    kind: z.literal('failed'),
    step: z.enum([
      'lease',
      'fork',
      'cgroup',
      'sandbox',
      'user',
      'folder',
      'terminal',
      'output',
      'container',
      'program',
    ]),
    errno: z.int(),
    /** Of the output file that cannot be opened, or of what cannot be mounted. */
    path: z.string().optional(),
    /** In place of `errno`. */
    cause: z.string().optional(),
  }),
  z.object({
    kind: z.literal('ended'),
    /** As wait(2) gives it. */
    status: z.int(),
    cpuMs: z.int(),
    /** All that the task wrote. Release 0.1.0 gave the size of its spool file instead. */
    outputBytes: z.int(),
    /** How much of that is not in the spool, and how much is not in the task's own output files. */
    unstoredBytes: z.int(),
    unwritten: z.object({ bytes: z.int(), path: z.string(), errno: z.int() }).optional(),
    /** The keeper killed the task, for want of a worker or because it was itself told to go. */
    abandoned: z.boolean(),
    /** It did so because the task had been paused for too long. */
    unheard: z.boolean().optional(),
    /** Keepers of release 0.1.0 give none of these. */
    ranMs: z.int().optional(),
    pausedMs: z.int().optional(),
    stoppedFor,
    /** What its leader had been warned of when it exited. */
    warnedOf: stoppedFor,
    timeoutMs,
  }),
]);
export type KeeperMessage = z.infer<typeof keeperMessage>;
export type KeeperHello = Extract<KeeperMessage, { kind: 'hello' }>;
export type KeeperResult = Extract<KeeperMessage, { kind: 'failed' | 'ended' }>;

/** Undefined if it is not a message that this worker knows. Unknown fields are dropped. */
export function decodeLine(line: string): KeeperMessage | undefined {
  return decodeAs(keeperMessage, line);
}
