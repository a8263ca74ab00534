import type { Socket } from 'node:net';
import type { Duplex } from 'node:stream';
import { encodeFrame, type RelayKind } from './protocol.js';

const ANSWER_MS = 10_000;
const NEWLINE = 10;

/** Asks a keeper for a relay, as ../../keeper/Relays.pm describes. Rejects with the cause. */
export function openRelay(socket: Socket | undefined, attempt: string, kind: RelayKind): Promise<Duplex> {
  return new Promise((resolve, reject) => {
    const refuse = (cause: string): void => {
      socket?.destroy();
      reject(new Error(cause));
    };
    if (!socket) return refuse("the task's keeper cannot be reached");
    const onTimeout = (): void => refuse("the task's keeper does not answer");
    const onEnd = (): void => refuse('the task has ended');
    let answer = Buffer.alloc(0);
    const onReadable = (): void => {
      answer = Buffer.concat([answer, (socket.read() as Buffer | null) ?? Buffer.alloc(0)]);
      const end = answer.indexOf(NEWLINE);
      if (end < 0) return;
      if (end > 0) return refuse(answer.toString('utf8', 0, end));
      socket.setTimeout(0).off('timeout', onTimeout).off('end', onEnd).off('readable', onReadable);
      if (answer.length > 1) socket.unshift(answer.subarray(1));
      resolve(socket);
    };
    socket.setTimeout(ANSWER_MS, onTimeout).on('end', onEnd).on('readable', onReadable);
    // This stays, so that an error before the caller listens is not fatal.
    socket.on('error', ({ code }: NodeJS.ErrnoException) =>
      reject(new Error(`the task's keeper cannot be reached (${code})`)),
    );
    socket.write(encodeFrame({ kind: 'relay', attempt, relay: kind }));
  });
}
