import { randomInt } from 'node:crypto';
import { connect, createServer } from 'node:net';
import getPort from 'get-port';

export const LOOPBACK = '127.0.0.1';

/**
 * Below the range that the kernel gives to outgoing connections, so that none of those takes the port
 * while its server restarts.
 */
export function freePort(): Promise<number> {
  return getPort({ host: LOOPBACK, port: Array.from({ length: 50 }, () => randomInt(11_000, 32_000)) });
}

export function isPortFree(port: number): Promise<boolean> {
  return new Promise((resolve) => {
    const server = createServer().once('error', () => resolve(false));
    server.listen(port, LOOPBACK, () => server.close(() => resolve(true)));
  });
}

export function isListening(port: number, host = LOOPBACK): Promise<boolean> {
  return new Promise((resolve) => {
    const settle = (listening: boolean) => (): void => {
      socket.destroy();
      resolve(listening);
    };
    const socket = connect(port, host).once('connect', settle(true)).once('error', settle(false));
  });
}
