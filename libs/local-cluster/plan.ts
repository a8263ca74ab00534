import { statSync } from 'node:fs';
import { BerthError, type ErrorBody } from '#contracts';
import {
  bodyAt,
  LOOPBACK,
  NATS_USER,
  natsProgram,
  natsUrl,
  newSecret,
  postgresProgram,
  postgresUrl,
  replicaNames,
  type Installation,
  type NatsSettings,
  type PostgresInstallation,
  type Program,
} from '#servers';
import type { ClusterFolder, ClusterRecord } from './folder.js';
import { mainOf, SERVICE_NAMES, SERVICES, SMALL_HEAP, type Layout, type ServiceName } from './layout.js';

const PROBE_TIMEOUT_MS = 2000;

export interface Installations {
  postgres: PostgresInstallation;
  nats: Installation;
}

type Credentials = Omit<ClusterRecord, 'httpUrl' | 'gatewayUrl' | 'natsUrl' | 'ports'>;

export function newCredentials(): Credentials {
  return {
    token: `berth_${newSecret()}`,
    serviceToken: newSecret(),
    natsUser: NATS_USER,
    natsPassword: newSecret(),
    postgresPassword: newSecret(),
  };
}

const namesOf = (layout: Layout, kind: ServiceName | 'nats'): string[] =>
  replicaNames(kind, layout.replicas?.[kind] ?? 1);

/** A port is listed under its process's name, or under that name and a purpose, as in `nats/routes`. */
export function portNames(layout: Layout): string[] {
  const nats = namesOf(layout, 'nats');
  const routes = nats.length > 1 ? nats.map((name) => `${name}/routes`) : [];
  return ['postgres', ...nats, ...routes, ...SERVICE_NAMES.flatMap((kind) => namesOf(layout, kind))];
}

async function answersReady(port: number): Promise<boolean> {
  const answer = await bodyAt(port, '/readyz', PROBE_TIMEOUT_MS)
    .then((body) => JSON.parse(body) as { ok?: true; error?: ErrorBody })
    .catch(() => undefined);
  if (answer?.error?.code === 'halted') throw new BerthError('halted', answer.error.message);
  return answer?.ok === true;
}

/** Turns a layout, with its ports chosen, into addresses and the programs of the control plane. */
export class LocalPlan {
  readonly record: ClusterRecord;
  private readonly nats: NatsSettings;

  constructor(
    private readonly folder: ClusterFolder,
    private readonly layout: Layout,
    credentials: Credentials,
    private readonly ports: Record<string, number>,
  ) {
    const nodes = namesOf(layout, 'nats').map((name) => ({
      name,
      port: this.port(name),
      routePort: this.port(`${name}/routes`),
    }));
    this.nats = { folder: folder.path, nodes, password: credentials.natsPassword, teams: layout.natsTeams };
    const urls = (scheme: string, kind: ServiceName): string =>
      namesOf(layout, kind)
        .map((name) => `${scheme}://${LOOPBACK}:${this.port(name)}`)
        .join(',');
    this.record = {
      ...credentials,
      httpUrl: urls('http', 'gcs'),
      gatewayUrl: urls('ws', 'worker-gateway'),
      natsUrl: natsUrl(this.nats),
      ports,
      stopped: undefined,
    };
  }

  databaseUrl(database: string): string {
    return postgresUrl({ port: this.port('postgres'), password: this.record.postgresPassword }, database);
  }

  programs({ postgres, nats }: Installations): Program[] {
    return [
      postgresProgram(postgres, {
        folder: this.folder.at('postgres'),
        port: this.port('postgres'),
        password: this.record.postgresPassword,
        template: this.layout.postgresTemplate,
      }),
      ...this.nats.nodes.map((node) => natsProgram(nats, this.nats, node)),
      ...SERVICE_NAMES.flatMap((kind) => namesOf(this.layout, kind).map((name) => this.service(kind, name))),
    ];
  }

  private service(kind: ServiceName, name: string): Program {
    const { database }: { database?: string } = SERVICES[kind];
    const { record } = this;
    return {
      name,
      command: process.execPath,
      args: [...(kind === 'autoscaler' ? [SMALL_HEAP] : []), mainOf(kind)],
      env: {
        // glibc otherwise gives each of Node's threads an arena of its own, and seldom returns that memory.
        MALLOC_ARENA_MAX: '2',
        ...(kind === 'autoscaler' && this.providerSettings()),
        ...this.layout.env,
        BERTH_HOST: LOOPBACK,
        BERTH_PORT: String(this.port(name)),
        BERTH_DATABASE_URL: database && this.databaseUrl(database),
        BERTH_NATS_URL: record.natsUrl,
        BERTH_NATS_REPLICAS: String(Math.min(this.nats.nodes.length, 3)),
        BERTH_NATS_USER: record.natsUser,
        BERTH_NATS_PASSWORD: record.natsPassword,
        BERTH_SERVICE_TOKEN: record.serviceToken,
        BERTH_ADMIN_TOKEN: kind === 'gcs' ? record.token : undefined,
      },
      stopSignal: 'SIGTERM',
      isReady: () => answersReady(this.port(name)),
    };
  }

  private providerSettings(): Program['env'] {
    const file = this.folder.at('providers.yaml');
    const savedAtMs = statSync(file, { throwIfNoEntry: false })?.mtimeMs;
    return {
      BERTH_JOIN_URL: this.record.gatewayUrl,
      BERTH_LOCAL_DIR: this.folder.at('instances'),
      BERTH_LOCAL_USER: process.getuid?.() === 0 ? 'root' : undefined,
      // Its local workers declare stand-ins, which have nothing to do with this machine's cards.
      CUDA_VISIBLE_DEVICES: undefined,
      BERTH_PROVIDERS: savedAtMs === undefined ? undefined : file,
      // Nothing reads it. It makes `berth up` restart the autoscaler after the file was edited.
      PROVIDERS_SAVED_AT: savedAtMs?.toString(),
    };
  }

  private port(name: string): number {
    return this.ports[name] ?? 0;
  }
}
