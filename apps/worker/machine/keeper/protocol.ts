// The worker's half of the protocol that ../../keeper/Protocol.pm describes.
import { z } from 'zod';

export const KEEPER_PROTOCOL_VERSION = 2;
const LENGTH_BYTES = 4;

export type RunRequest = {
  attempt: string;
  /** The path of the attempt's spool files, less their extensions. */
  spoolPrefix: string;
  cgroup?: string;
  uid?: number;
  /** The primary group comes first. */
  groups?: number[];
  cwd: string;
  command: string[];
  /** Changes since the keeper's last run: `NAME=value` sets a variable, and `NAME` removes one. */
  env: string[];
  timeoutMs?: number;
  graceMs: number;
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
  | { kind: 'stop'; termAtMs: number; killAtMs: number }
  | { kind: 'retire' };

type Fields = Record<string, string | number | string[] | number[] | undefined>;

export function encodeFrame(fields: Fields): Buffer {
  const texts: string[] = [];
  for (const [name, value] of Object.entries(fields)) {
    if (Array.isArray(value)) texts.push(name, value.map((item) => `${item}\0`).join(''));
    else if (value !== undefined) texts.push(name, String(value));
  }
  const bodyBytes = texts.reduce((sum, text) => sum + LENGTH_BYTES + Buffer.byteLength(text), 0);
  const frame = Buffer.allocUnsafe(LENGTH_BYTES + bodyBytes);
  let offset = frame.writeUInt32BE(bodyBytes);
  for (const text of texts) {
    const bytes = frame.write(text, offset + LENGTH_BYTES);
    offset = frame.writeUInt32BE(bytes, offset) + bytes;
  }
  return frame;
}

const stoppedFor = z.enum(['STOPPED', 'TIMEOUT']).optional();

/** What a keeper has done about its task's deadlines. `pausedMs` is of the pauses that are over. */
const enforced = z.object({ paused: z.boolean(), pausedMs: z.int(), stoppedFor });
export type Enforced = z.infer<typeof enforced>;

const keeperMessage = z.discriminatedUnion('kind', [
  z.object({ kind: z.literal('hello'), version: z.int(), attempt: z.string(), memo: z.string().optional() }),
  enforced.extend({ kind: z.literal('enforced') }),
  z.object({ kind: z.literal('started'), pid: z.int() }),
  z.object({ kind: z.literal('output') }),
  z.object({ kind: z.literal('log'), text: z.string() }),
  z.object({
    kind: z.literal('failed'),
    step: z.enum(['lease', 'fork', 'cgroup', 'user', 'folder', 'program']),
    errno: z.int(),
  }),
  z.object({
    kind: z.literal('ended'),
    /** As wait(2) gives it. */
    status: z.int(),
    cpuMs: z.int(),
    outputBytes: z.int(),
    unstoredBytes: z.int(),
    /** The keeper killed the task, for want of a worker or because it was itself told to go. */
    abandoned: z.boolean(),
    /** It did so because the task had been paused for too long. */
    unheard: z.boolean().optional(),
    /** Keepers of release 0.1.0 give none of these. */
    ranMs: z.int().optional(),
    pausedMs: z.int().optional(),
    stoppedFor,
  }),
]);
export type KeeperMessage = z.infer<typeof keeperMessage>;
export type KeeperHello = Extract<KeeperMessage, { kind: 'hello' }>;
export type KeeperResult = Extract<KeeperMessage, { kind: 'failed' | 'ended' }>;

/** Undefined if it is not a message that this worker knows. Unknown fields are dropped. */
export function decodeLine(line: string): KeeperMessage | undefined {
  try {
    return keeperMessage.parse(JSON.parse(line));
  } catch {
    return undefined;
  }
}
