// Reads a connection URL as libpq does. The driver's own reading knows one host, and has other meanings for `sslmode`.
import { readFileSync } from 'node:fs';
import type { ConnectionOptions } from 'node:tls';
import type pg from 'pg';
import { parseIntoClientConfig } from 'pg-connection-string';
import { BerthError, didYouMean } from '#contracts';

export interface DatabaseAddress {
  url: string;
  /** PEM text of the authority to trust, when the URL insists on TLS and names none. */
  ca?: string;
}

/** One way to connect: a host, with TLS or without. */
export type Route = pg.ClientConfig & { host: string; port: number };

type Parameters = ReadonlyMap<string, string>;

const URL_PARTS = /^postgres(?:ql)?:\/\/([^/?]*@)?([^/?]*)(\/[^?]*)?(?:\?(.*))?$/s;
const HOST_AND_PORT = /^(?:\[(.+)\]|([^:[\]]*))(?::(.*))?$/;
const CONNECT_TIMEOUT_MS = 5000;

/** Whether each try uses TLS. `no-verify` is the driver's own, and never checks a certificate. */
const TLS_TRIES = new Map([
  ['disable', [false]],
  ['allow', [false, true]],
  ['prefer', [true, false]],
  ['require', [true]],
  ['no-verify', [true]],
  ['verify-ca', [true]],
  ['verify-full', [true]],
]);

const CHOICES = new Map([
  ['sslmode', [...TLS_TRIES.keys()]],
  ['ssl', ['true', '1', 'false', '0']],
  ['sslnegotiation', ['postgres', 'direct']],
  // Berth writes, so each of these means the first host that takes writes.
  ['target_session_attrs', ['any', 'read-write', 'primary']],
  ['channel_binding', ['disable', 'prefer']],
  ['gssencmode', ['disable', 'prefer']],
]);

const KNOWN = [
  ...CHOICES.keys(),
  ...['host', 'port', 'dbname', 'user', 'password', 'options', 'application_name', 'connect_timeout'],
  ...['sslrootcert', 'sslcert', 'sslkey', 'sslpassword'],
  // These change nothing that Berth depends on, and are ignored.
  ...['keepalives', 'keepalives_idle', 'keepalives_interval', 'keepalives_count', 'tcp_user_timeout'],
  ...['client_encoding', 'fallback_application_name', 'load_balance_hosts', 'sslcompression', 'sslsni'],
  'uselibpqcompat',
];

/** No message quotes the URL, which holds a password. */
function refuse(cause: string): never {
  throw new BerthError('invalid', `BERTH_DATABASE_URL: ${cause}`);
}

function decode(text: string): string {
  try {
    return decodeURIComponent(text);
  } catch {
    return refuse('has a % that starts no escape; write it as %25');
  }
}

function parametersOf(query: string): Parameters {
  const parameters = new Map<string, string>();
  for (const pair of query.split('&').filter(Boolean)) {
    const [, name = '', value = ''] =
      /^(\w+)=(.*)$/s.exec(pair) ??
      refuse('expected name=value after each ? or &; in a password, write ? as %3F');
    if (!KNOWN.includes(name)) refuse(`the parameter ${name} is not supported${didYouMean(name, KNOWN)}`);
    parameters.set(name, decode(value));
  }
  const { PGSSLMODE } = process.env;
  if (PGSSLMODE && !parameters.has('sslmode') && !parameters.has('ssl')) parameters.set('sslmode', PGSSLMODE);
  for (const [name, choices] of CHOICES) {
    const value = parameters.get(name);
    if (value !== undefined && !choices.includes(value))
      refuse(`${name}: Berth cannot work with "${value}"; use one of ${choices.join(', ')}`);
  }
  return parameters;
}

function serversOf(list: string, parameters: Parameters): { host: string; port: number }[] {
  const listed = list
    .split(',')
    .map(
      (each) => HOST_AND_PORT.exec(each) ?? refuse('expected host:port, with an IPv6 address in brackets'),
    );
  const hosts = parameters.get('host')?.split(',') ?? listed.map(([, v6, name = '']) => decode(v6 ?? name));
  const ports = parameters.get('port')?.split(',') ?? listed.map(([, , , port = '']) => port);
  if (ports.length > 1 && ports.length !== hosts.length)
    refuse(`port: give one, or one for each of the ${hosts.length} hosts`);
  return hosts.map((host, index) => {
    const port = (ports[index] ?? ports[0]) || process.env.PGPORT || '5432';
    if (!/^[1-9]\d*$/.test(port) || Number(port) > 65_535)
      refuse('port: must be a number from 1 to 65535; in a password, write / as %2F and ? as %3F');
    return { host: host || process.env.PGHOST || 'localhost', port: Number(port) };
  });
}

/** A URL that asks for TLS without naming a mode gets the safest. */
function sslModeOf(parameters: Parameters): string {
  const ssl = parameters.get('ssl');
  const asksForTls =
    ssl !== undefined ||
    parameters.get('sslnegotiation') === 'direct' ||
    ['sslrootcert', 'sslcert', 'sslkey'].some((name) => parameters.has(name));
  const implied = ssl === 'false' || ssl === '0' ? 'disable' : asksForTls ? 'verify-full' : 'prefer';
  return parameters.get('sslmode') ?? implied;
}

function fileOf(parameters: Parameters, name: string): string | undefined {
  const path = parameters.get(name);
  try {
    return path ? readFileSync(path, 'utf8') : undefined;
  } catch (error) {
    return refuse(`${name}: ${(error as Error).message}`);
  }
}

function tlsOptions(mode: string, parameters: Parameters, ownCa: string | undefined): ConnectionOptions {
  const system = parameters.get('sslrootcert') === 'system';
  if (system && mode !== 'verify-full') refuse('sslrootcert=system needs sslmode=verify-full');
  // Where the next try is in the clear, a check against an authority that may be meant for NATS protects nothing.
  const fallback = mode === 'allow' || mode === 'prefer' ? undefined : ownCa;
  const ca = system ? undefined : (fileOf(parameters, 'sslrootcert') ?? fallback);
  // Anyone can have a certificate from a public authority, so with those the name is always checked.
  const checksName = mode === 'verify-full' || (mode === 'verify-ca' && ca === undefined);
  return {
    ca,
    cert: fileOf(parameters, 'sslcert'),
    key: fileOf(parameters, 'sslkey'),
    passphrase: parameters.get('sslpassword'),
    rejectUnauthorized: checksName || (ca !== undefined && mode !== 'no-verify'),
    ...(!checksName && { checkServerIdentity: () => undefined }),
  };
}

function connectTimeoutMs(parameters: Parameters): number {
  const seconds = parameters.get('connect_timeout') ?? '0';
  if (!/^\d{1,5}$/.test(seconds)) refuse('connect_timeout: must be a whole number of seconds');
  return Number(seconds) * 1000 || CONNECT_TIMEOUT_MS;
}

/** For each host in turn, the routes to try. Throws `invalid` for a URL that Berth cannot follow. */
export function routesOf({ url, ca }: DatabaseAddress): Route[][] {
  const [, login = '', hostList = '', path = '', query = ''] =
    URL_PARTS.exec(url) ?? refuse('must be like postgres://user:password@host:5432/database');
  const parameters = parametersOf(query);
  const servers = serversOf(hostList, parameters);
  const { user, password, database } = parseIntoClientConfig(
    `postgres://${login.replaceAll('#', '%23')}host${path}`,
  );
  const mode = sslModeOf(parameters);
  const tries = TLS_TRIES.get(mode) ?? [];
  const direct = parameters.get('sslnegotiation') === 'direct';
  if (direct && tries.includes(false)) refuse('sslnegotiation=direct needs sslmode=require or stronger');
  const tls = tries.includes(true) && tlsOptions(mode, parameters, ca);
  const shared: pg.ClientConfig = {
    user: parameters.get('user') ?? user,
    password: parameters.get('password') ?? password,
    database: parameters.get('dbname') ?? database,
    options: parameters.get('options'),
    application_name: parameters.get('application_name') ?? 'berth',
    enableChannelBinding: parameters.get('channel_binding') === 'prefer',
    connectionTimeoutMillis: connectTimeoutMs(parameters),
    keepAlive: true,
  };
  return servers.map((server) =>
    (server.host.startsWith('/') ? [false] : tries).map((secured) => ({
      ...shared,
      ...server,
      ssl: secured && tls,
      sslnegotiation: secured && direct ? 'direct' : 'postgres',
    })),
  );
}
