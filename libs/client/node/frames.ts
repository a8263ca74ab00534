/**
 * What a tunnel's two ends say to each other. A frame is one letter, the length of its body in four bytes,
 * big-endian, and the body. An unknown letter is ignored. The node's half is also in apps/worker/keeper/Frames.pm.
 */
import { BerthError } from '#contracts';

export const FRAME_HEADER_BYTES = 5;
export const MAX_FRAME_BODY_BYTES = 1024 * 1024;

/** On channel 0, between the client and the worker. Each other channel is one connection. */
export const CONTROL = {
  /** From the worker: at once, and then every `BEAT_MS`. */
  beat: 'b',
  /** From the client: a channel, which is to be joined to what the tunnel reaches. */
  connect: 'c',
  /** The channel. */
  connected: 'o',
  /** The channel, and why not. */
  refused: 'n',
  /** The task's processes are gone, so nothing more will be connected. */
  ended: 'e',
} as const;

export const BEAT_MS = 2000;

/** On a connection of the kinds `terminal` and `exec`, between the client and Relay.pm. */
export const RELAY = {
  /**
   * From the client, first. For `terminal`: a name for the client, and the offset of the input that follows. For
   * `exec`: columns and rows, which are 0 for pipes, TERM, and the command's words.
   */
  start: 's',
  /** For `exec`, before `start`: a name and a secret, with which the client can `rejoin`. It must then `hangUp`. */
  name: 'n',
  /**
   * For `exec`, before `start`: its folder, which is empty for the task's, and its whole environment. `NAME=value` sets
   * a variable, `NAME` keeps the task's, and `PREFIX*` keeps all of the task's that start so.
   */
  surroundings: 'v',
  /** In place of `start`: the name, the secret, how many bytes of frames have come, and the offset of the input that follows. */
  rejoin: 'j',
  /** How many bytes of frames have come. A relay with a name keeps the rest, and stops at 4 MiB of them. */
  acknowledge: 'a',
  hangUp: 'h',
  /** At most `INPUT_WINDOW_BYTES` may be ahead of `taken`. */
  input: 'i',
  endOfInput: 'e',
  /** Columns and rows. */
  resize: 'r',
  /** Its name, without SIG, and its number among this command's. One that has come before is dropped. */
  signal: 'k',
  /** From the relay: the offset up to which the input has been passed on. */
  taken: 't',
  stdout: '1',
  stderr: '2',
  /** The wait status, after all output. */
  exit: 'x',
  /** The command did not start: the step, a space, and the errno. */
  failed: 'f',
  /** Why the relay gives up. */
  problem: 'p',
} as const;

export const INPUT_WINDOW_BYTES = 1024 * 1024;

export interface Frame {
  kind: string;
  body: Buffer;
}

export function frame(kind: string, body: Uint8Array | string = ''): Buffer {
  const bytes = typeof body === 'string' ? Buffer.from(body) : body;
  const header = Buffer.alloc(FRAME_HEADER_BYTES, kind);
  header.writeUInt32BE(bytes.length, 1);
  return Buffer.concat([header, bytes]);
}

/** A body of several values, each of which ends with NUL. */
export function fields(...values: (string | number)[]): string {
  return values.map((value) => `${value}\0`).join('');
}

export function fieldsOf(body: Buffer): string[] {
  return body.toString().split('\0').slice(0, -1);
}

/** Reads no further than its caller asks. A last frame that is cut short is dropped. */
export async function* readFrames(stream: AsyncIterable<Buffer>): AsyncGenerator<Frame> {
  let rest: Buffer = Buffer.alloc(0);
  for await (const chunk of stream) {
    rest = rest.length > 0 ? Buffer.concat([rest, chunk]) : chunk;
    while (rest.length >= FRAME_HEADER_BYTES) {
      const length = rest.readUInt32BE(1);
      if (length > MAX_FRAME_BODY_BYTES)
        throw new BerthError(
          'too-large',
          `a tunnel's frame of ${length} bytes is over the limit of ${MAX_FRAME_BODY_BYTES}`,
        );
      const end = FRAME_HEADER_BYTES + length;
      if (rest.length < end) break;
      yield { kind: rest.toString('latin1', 0, 1), body: rest.subarray(FRAME_HEADER_BYTES, end) };
      rest = rest.subarray(end);
    }
  }
}
