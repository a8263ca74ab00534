import { BlockList, isIP } from 'node:net';
import { createSecureContext } from 'node:tls';
import { BerthError } from '#contracts';
import type { ServiceSettings } from './service-settings.js';

const loopback = new BlockList();
loopback.addSubnet('127.0.0.0', 8);
loopback.addAddress('::1', 'ipv6');

type Exposure = Pick<
  ServiceSettings,
  'BERTH_HOST' | 'BERTH_TLS_CERT' | 'BERTH_TLS_KEY' | 'BERTH_BEHIND_PROXY'
>;

/** What to serve TLS with, or nothing where plain HTTP is safe. Throws where it is not. */
export function tlsOf(settings: Exposure): { cert: string; key: string } | undefined {
  const { BERTH_HOST: host, BERTH_TLS_CERT: cert, BERTH_TLS_KEY: key } = settings;
  if (cert === undefined && key === undefined) {
    if (settings.BERTH_BEHIND_PROXY || isLoopback(host)) return undefined;
    throw new BerthError(
      'invalid',
      `BERTH_HOST: will not listen on ${host} without TLS. Set BERTH_TLS_CERT and BERTH_TLS_KEY, ` +
        'or BERTH_BEHIND_PROXY=true if a proxy ends TLS',
    );
  }
  if (!cert || !key)
    throw new BerthError('invalid', `${cert ? 'BERTH_TLS_KEY' : 'BERTH_TLS_CERT'}: is required for TLS`);
  try {
    createSecureContext({ cert, key });
  } catch (error) {
    throw new BerthError('invalid', `BERTH_TLS_CERT and BERTH_TLS_KEY: ${(error as Error).message}`);
  }
  return { cert, key };
}

function isLoopback(host: string): boolean {
  const version = isIP(host);
  return version === 0 ? host === 'localhost' : loopback.check(host, version === 4 ? 'ipv4' : 'ipv6');
}
