import { createSocket } from 'node:dgram';
import { X509Certificate } from 'node:crypto';
import { once } from 'node:events';
import { readFileSync } from 'node:fs';
import { isIPv6 } from 'node:net';
import { hostname } from 'node:os';
import { fileURLToPath } from 'node:url';
import { BerthError, CALLBACK_PATH, isLoopbackHost, WORKER_PATH } from '#contracts';
import { httpBaseOf } from '../machine/byte-link.js';
import { canRead } from '../machine/permissions.js';
import type { TaskUser } from '../machine/task-user.js';

const ROUTE_MS = 2000;

export function gatewayUrls(typed: string[], allowPlaintext: boolean): string[] {
  return typed
    .flatMap((each) => each.split(','))
    .map((each) => {
      const text = each.trim().replace(/^http/i, 'ws');
      if (!/^wss?:\/\//i.test(text) || !URL.canParse(text))
        throw new BerthError('invalid', `--join: expected wss://host:port, got ${JSON.stringify(each)}`);
      const url = new URL(text);
      if (url.protocol === 'ws:' && !isLoopbackHost(url.hostname) && !allowPlaintext)
        throw new BerthError(
          'invalid',
          `--join: ${url.origin} would carry the token and every job in the clear; use wss://, or say --allow-plaintext`,
        );
      if (!url.pathname.endsWith(WORKER_PATH)) url.pathname = url.pathname.replace(/\/?$/, WORKER_PATH);
      url.hash = '';
      return url.href;
    });
}

/** A task calls the cluster through the worker's gateways, and may use the worker's own programs for that. */
export function callbackEnvOf(urls: string[], ca: Buffer | undefined): Record<string, string> {
  // The file may hold a key too.
  const certificates = ca?.toString().match(/-----BEGIN CERTIFICATE-----[^-]+-----END CERTIFICATE-----/g);
  return {
    BERTH_JOB_URL: urls.map((url) => httpBaseOf(url) + CALLBACK_PATH).join(),
    ...(certificates && { BERTH_JOB_CA: certificates.join('\n') }),
    BERTH_NODEJS: process.execPath,
    BERTH_PROGRAMS: fileURLToPath(new URL('../../../programs', import.meta.url)),
  };
}

function readFlagFile(flag: string, path: string): Buffer {
  try {
    return readFileSync(path);
  } catch (error) {
    throw new BerthError('invalid', `${flag}: ${(error as Error).message}`);
  }
}

export function readToken(path: string, users: TaskUser[]): string {
  const token = readFlagFile('--token-file', path).toString().trim();
  if (!/^[!-~]{1,512}$/.test(token))
    throw new BerthError('invalid', `--token-file: ${path} must hold one token and nothing else`);
  const user = users.find((each) => canRead(each, path));
  if (user)
    throw new BerthError(
      'invalid',
      `--token-file: tasks, which run as ${user.name}, could read ${path}; give it to root with mode 600`,
    );
  return token;
}

export function readAuthority(path: string): Buffer {
  const pem = readFlagFile('--ca-file', path);
  try {
    new X509Certificate(pem.toString());
  } catch {
    throw new BerthError('invalid', `--ca-file: ${path} holds no PEM certificate`);
  }
  return pem;
}

/** The address from which this machine reaches the gateway. Connecting a UDP socket sends nothing. */
export async function addressTowards(gatewayUrl: string): Promise<string> {
  const { hostname: gateway } = new URL(gatewayUrl);
  const host = gateway.replace(/^\[|\]$/g, '');
  const socket = createSocket(isIPv6(host) ? 'udp6' : 'udp4').on('error', () => undefined);
  try {
    socket.connect(9, host);
    await once(socket, 'connect', { signal: AbortSignal.timeout(ROUTE_MS) });
    return socket.address().address;
  } catch {
    return hostname();
  } finally {
    socket.close();
  }
}
