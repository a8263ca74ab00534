import { mkdir } from 'node:fs/promises';
import { join } from 'node:path';
import { natsAccounts, type NatsTeam } from '#runtime';
import { newSecret, writePrivate, type TlsFiles } from './credentials.js';
import { locate, type Installation } from './install/locate.js';
import { freePort, isListening, LOOPBACK } from './ports.js';
import type { Program } from './process/program.js';
import { Server } from './process/server.js';

export const NATS_USER = 'berth';

export interface NatsNode {
  name: string;
  port: number;
  /** Where the other nodes reach it. Unused by a lone node. */
  routePort: number;
}

export interface NatsSettings {
  /** Each node keeps its configuration and streams in a folder of its name under this one. */
  folder: string;
  nodes: NatsNode[];
  password: string;
  host?: string;
  tls?: TlsFiles;
  /** Besides the services' own user. */
  teams?: NatsTeam[];
}

export function findNats(onDownload?: (name: string) => void): Promise<Installation> {
  return locate(
    {
      program: 'nats-server',
      package: 'nats-server',
      folders: (root) => [join(root, 'usr/sbin'), join(root, 'usr/bin')],
      accepts: (version) => /v2\.(9|\d\d)\./.test(version),
      need: 'nats-server 2.9 or later',
    },
    onDownload,
  );
}

/** The first of several replicas has the plain name, and the others `name-2`, `name-3`… */
export function replicaNames(name: string, count: number): string[] {
  return Array.from({ length: count }, (_, index) => (index === 0 ? name : `${name}-${index + 1}`));
}

/** Comma-separated, and without credentials. */
export function natsUrl({ nodes, host = LOOPBACK, tls }: NatsSettings): string {
  return nodes.map(({ port }) => `${tls ? 'tls' : 'nats'}://${host}:${port}`).join(',');
}

function configuration(settings: NatsSettings, node: NatsNode): object {
  const { password, host = LOOPBACK, tls, nodes } = settings;
  const secured = tls && { cert_file: tls.cert, key_file: tls.key, ca_file: tls.ca };
  const cluster = {
    name: 'berth',
    listen: `${host}:${node.routePort}`,
    authorization: { user: NATS_USER, password },
    routes: nodes
      .filter((other) => other !== node)
      .map(({ routePort }) => `nats-route://${NATS_USER}:${password}@${host}:${routePort}`),
    tls: secured,
  };
  return {
    server_name: node.name,
    listen: `${host}:${node.port}`,
    jetstream: { store_dir: join(settings.folder, node.name) },
    accounts: natsAccounts({ services: { user: NATS_USER, password }, teams: settings.teams ?? [] }),
    tls: secured,
    cluster: nodes.length > 1 ? cluster : undefined,
  };
}

export function natsProgram(nats: Installation, settings: NatsSettings, node: NatsNode): Program {
  const folder = join(settings.folder, node.name);
  const file = join(folder, 'server.conf');
  return {
    ...nats,
    name: node.name,
    args: ['--config', file, '--port', String(node.port)],
    stopSignal: 'SIGINT',
    async prepare() {
      await mkdir(folder, { recursive: true, mode: 0o700 });
      writePrivate(file, JSON.stringify(configuration(settings, node), undefined, 2));
    },
    isReady: () => isListening(node.port, settings.host),
  };
}

export interface NatsServers {
  url: string;
  user: string;
  password: string;
  nodes: Server[];
  /** Each of these acts on every node. */
  start(): Promise<void>;
  kill(): Promise<void>;
  stop(): Promise<void>;
}

/**
 * A private NATS with JetStream under `folder`, on free loopback ports and with a generated password.
 * Several nodes accept connections a moment before they have elected a JetStream leader.
 */
export async function startNats(
  folder: string,
  { nodes: count = 1, ...options }: Partial<Omit<NatsSettings, 'folder' | 'nodes'>> & { nodes?: number } = {},
): Promise<NatsServers> {
  const nats = await findNats();
  const nodes: NatsNode[] = [];
  for (const name of replicaNames('nats', count))
    nodes.push({ name, port: await freePort(), routePort: await freePort() });
  const settings = { password: newSecret(), ...options, folder, nodes };
  const servers = nodes.map(
    (node) => new Server(natsProgram(nats, settings, node), join(folder, `${node.name}.log`)),
  );
  const onEach = (action: 'start' | 'kill' | 'stop') => async (): Promise<void> => {
    await Promise.all(servers.map((server) => server[action]()));
  };
  const [start, kill, stop] = [onEach('start'), onEach('kill'), onEach('stop')];
  await start();
  return {
    url: natsUrl(settings),
    user: NATS_USER,
    password: settings.password,
    nodes: servers,
    start,
    kill,
    stop,
  };
}
