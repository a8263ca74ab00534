import type { Socket } from 'node:net';
import type { Duplex } from 'node:stream';
import { encodeFrame, type RelayKind } from './protocol.js';

const ANSWER_MS = 10_000;
const NEWLINE = 10;

/** Asks a keeper for a relay, as ../../keeper/Relays.pm describes. Rejects with the cause. */
export function openRelay(
  socket: Socket | undefined,
  attempt: string,
  kind: RelayKind,
  ended: AbortSignal,
): Promise<Duplex> {
  return new Promise((resolve, reject) => {
    const refuse = (cause: string): void => {
      ended.removeEventListener('abort', onEnd);
      socket?.destroy();
      reject(new Error(cause));
    };
    const onEnd = (): void => refuse('the task has ended');
    if (!socket) return refuse("the task's keeper cannot be reached");
    const onTimeout = (): void => refuse("the task's keeper does not answer");
    let answer = Buffer.alloc(0);
    const onReadable = (): void => {
      answer = Buffer.concat([answer, (socket.read() as Buffer | null) ?? Buffer.alloc(0)]);
      const end = answer.indexOf(NEWLINE);
      if (end < 0) return;
      if (end > 0) return refuse(answer.toString('utf8', 0, end));
      socket.setTimeout(0).off('timeout', onTimeout).off('end', onEnd).off('readable', onReadable);
      ended.removeEventListener('abort', onEnd);
      if (answer.length > 1) socket.unshift(answer.subarray(1));
      resolve(socket);
    };
    socket.setTimeout(ANSWER_MS, onTimeout).on('end', onEnd).on('readable', onReadable);
    ended.addEventListener('abort', onEnd);
    // This stays, so that an error before the caller listens is not fatal.
    socket.on('error', ({ code }: NodeJS.ErrnoException) =>
      refuse(`the task's keeper cannot be reached (${code})`),
    );
    socket.write(encodeFrame({ kind: 'relay', attempt, relay: kind }));
  });
}
