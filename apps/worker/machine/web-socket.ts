import { WebSocket } from 'ws';
import type { WorkerPorts } from '../core/index.js';

const HANDSHAKE_MS = 3000;
const CLOSE_MS = 1000;
/** A welcome carries every attempt of the node, each with its command and environment. */
const MAX_FRAME_BYTES = 256 * 2 ** 20;

/** `ca` replaces the system's certificate authorities. */
export function webSocketDialer(ca?: Buffer): { dial: WorkerPorts['dial']; closed(): Promise<void> } {
  let lastClosed = Promise.resolve();
  return {
    closed: () => lastClosed,
    dial(url, listener) {
      const options = {
        ca,
        handshakeTimeout: HANDSHAKE_MS,
        maxPayload: MAX_FRAME_BYTES,
        perMessageDeflate: false,
      };
      const socket = new WebSocket(url, options);
      let cause: string | undefined;
      socket.on('open', () => listener.opened());
      socket.on('message', (data: Buffer) => listener.frame(data.toString()));
      socket.on('error', (error) => {
        cause = error.message;
      });
      socket.on('close', () => listener.closed(cause));
      lastClosed = new Promise((resolve) => socket.on('close', () => resolve()));
      return {
        send(frame) {
          if (socket.readyState === WebSocket.OPEN) socket.send(frame);
        },
        close() {
          socket.close();
          setTimeout(() => socket.terminate(), CLOSE_MS).unref();
        },
      };
    },
  };
}
