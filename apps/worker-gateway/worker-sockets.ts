import type { Server } from 'node:http';
import { WebSocketServer, type WebSocket } from 'ws';
import { LIMITS, WORKER_PATH } from '#contracts';
import type { Cancel, Host } from '#runtime';
import type { SocketListener, WorkerSocket } from './core/ports.js';
import { Strangers } from './strangers.js';

const MIB = 2 ** 20;
const MAX_CONNECTIONS = 50_000;
const CLOSE_TIMEOUT_MS = 2000;

export const SOCKET_BOUNDS = {
  /** Received from and sent to all sockets that are not registered. */
  strangerBytes: 64 * MIB,
  /** A worker may leave this much unread for good, and more only for `unreadMs`. */
  unreadBytes: 16 * MIB,
  unreadMs: 10_000,
  mostUnreadBytes: 256 * MIB,
};

/** Hands each worker's WebSocket to the core. Cancelling drops them all. */
export function serveWorkers(
  http: Server,
  host: Pick<Host, 'clock' | 'log'>,
  accept: (socket: WorkerSocket) => SocketListener,
  bounds = SOCKET_BOUNDS,
): Cancel {
  const { log } = host;
  const options = { path: WORKER_PATH, maxPayload: LIMITS.workerFrameBytes, closeTimeout: CLOSE_TIMEOUT_MS };
  const server = new WebSocketServer({ ...options, noServer: true });
  const strangers = new Strangers(bounds.strangerBytes, (count) =>
    log.warn({ count }, 'dropping the largest of the sockets that have not registered'),
  );
  http.maxConnections = MAX_CONNECTIONS;
  http.on('upgrade', (request, stream, head) =>
    server.handleUpgrade(request, stream, head, (socket) => {
      // Counted as they arrive, since ws holds a frame's bytes until it is whole.
      const count = ({ length }: Buffer): void => strangers.charge(socket, length);
      strangers.add(socket);
      stream.on('data', count);
      const send = boundedSend(socket, host, bounds);
      const listener = accept({
        send(frame, flushed) {
          strangers.charge(socket, frame.length);
          send(frame, flushed);
        },
        close: () => socket.close(),
        registered() {
          strangers.release(socket);
          stream.off('data', count);
        },
      });
      socket.on('message', (frame) => listener.frame((frame as Buffer).toString()));
      socket.on('close', () => {
        strangers.release(socket);
        listener.closed();
      });
      // ws closes the connection itself, with a code that says what was wrong.
      socket.on('error', ({ message }) => log.warn({ reason: message }, 'a worker sent a bad frame'));
    }),
  );
  return () => {
    server.close();
    for (const socket of server.clients) socket.terminate();
  };
}

function boundedSend(
  socket: WebSocket,
  { clock, log }: Pick<Host, 'clock' | 'log'>,
  bounds: typeof SOCKET_BOUNDS,
): WorkerSocket['send'] {
  let cancelDeadline: Cancel | undefined;
  const dropAbove = (mostBytes: number): void => {
    if (socket.readyState !== socket.OPEN || socket.bufferedAmount <= mostBytes) return;
    log.warn({ unsentBytes: socket.bufferedAmount }, 'dropping a worker that does not read');
    socket.terminate();
  };
  socket.on('close', () => cancelDeadline?.());
  return (frame, flushed) => {
    dropAbove(bounds.mostUnreadBytes);
    if (socket.readyState !== socket.OPEN) return;
    socket.send(frame, flushed);
    if (socket.bufferedAmount <= bounds.unreadBytes) return;
    cancelDeadline ??= clock.after(bounds.unreadMs, () => {
      cancelDeadline = undefined;
      dropAbove(bounds.unreadBytes);
    });
  };
}
