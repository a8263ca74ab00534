import { randomInt } from 'node:crypto';
import { createSocket } from 'node:dgram';
import { get, type IncomingMessage } from 'node:http';
import { connect, createServer } from 'node:net';
import { BerthError } from '#contracts';

export const LOOPBACK = '127.0.0.1';

/** Below the range that the kernel gives to outgoing connections, so that none of those takes a port. */
const PORTS = { from: 11_000, to: 32_000 };
const TRIES = 200;

/**
 * A TCP port looks free until its server listens, and again while that restarts. So whoever chooses one binds the
 * UDP port of the same number for as long as it lives, and no other cluster on the machine chooses it meanwhile.
 */
export async function freePort(range = PORTS): Promise<number> {
  for (let tries = 0; tries < TRIES; tries++) {
    const port = randomInt(range.from, range.to);
    if ((await reserve(port)) && (await isPortFree(port))) return port;
  }
  throw new BerthError('start-failed', `found no free port from ${range.from} to ${range.to - 1}`);
}

function reserve(port: number): Promise<boolean> {
  return new Promise((resolve) => {
    const socket = createSocket('udp4').unref();
    socket.once('error', () => socket.close(() => resolve(false)));
    socket.bind(port, LOOPBACK, () => resolve(true));
  });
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

/** The body of the answer to a GET on loopback, whatever its status. Node's `fetch` is slow to load, and to poll with. */
export async function bodyAt(port: number, path: string, timeoutMs: number): Promise<string> {
  const response = await new Promise<IncomingMessage>((resolve, reject) => {
    get({ host: LOOPBACK, port, path, signal: AbortSignal.timeout(timeoutMs) }, resolve).on('error', reject);
  });
  return Buffer.concat(await response.toArray()).toString();
}
