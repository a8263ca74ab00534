import type { Server } from 'node:http';
import { WebSocketServer, type WebSocket } from 'ws';
import { LIMITS, WORKER_PATH } from '#contracts';
import type { Cancel, Log } from '#runtime';
import type { SocketListener, WorkerSocket } from './core/ports.js';

const UNSENT_BYTES = 16 * 2 ** 20;
const MAX_CONNECTIONS = 50_000;
const CLOSE_TIMEOUT_MS = 2000;

/** Hands each worker's WebSocket to the core. Cancelling drops them all. */
export function serveWorkers(
  http: Server,
  log: Log,
  accept: (socket: WorkerSocket) => SocketListener,
): Cancel {
  const options = { path: WORKER_PATH, maxPayload: LIMITS.workerFrameBytes, closeTimeout: CLOSE_TIMEOUT_MS };
  const server = new WebSocketServer({ ...options, noServer: true });
  http.maxConnections = MAX_CONNECTIONS;
  http.on('upgrade', (request, stream, head) =>
    server.handleUpgrade(request, stream, head, (socket) => {
      const listener = accept(bounded(socket, log));
      socket.on('message', (frame) => listener.frame((frame as Buffer).toString()));
      socket.on('close', () => listener.closed());
      // ws closes the connection itself, with a code that says what was wrong.
      socket.on('error', ({ message }) => log.warn({ reason: message }, 'a worker sent a bad frame'));
    }),
  );
  return () => {
    server.close();
    for (const socket of server.clients) socket.terminate();
  };
}

function bounded(socket: WebSocket, log: Log): WorkerSocket {
  return {
    send(frame) {
      if (socket.readyState !== socket.OPEN) return;
      if (socket.bufferedAmount <= UNSENT_BYTES) return socket.send(frame);
      log.warn({ unsentBytes: socket.bufferedAmount }, 'dropping a worker that does not read');
      socket.terminate();
    },
    close: () => socket.close(),
  };
}
