import { fileURLToPath } from 'node:url';
import type { NatsTeam } from '#runtime';
import type { Program } from '#servers';

/** The services that a cluster runs, and the database of each that has one. */
export const SERVICES = {
  gcs: { database: 'gcs' },
  scheduler: {},
  'worker-gateway': {},
  autoscaler: { database: 'autoscaler' },
} as const satisfies Record<string, { database?: string }>;

export type ServiceName = keyof typeof SERVICES;
export const SERVICE_NAMES = Object.keys(SERVICES) as ServiceName[];

export interface WorkerOptions {
  cpu?: string | number;
  memory?: string | number;
  standInGpus?: number;
  labels?: Record<string, string>;
  /** Further arguments of `berth worker`. */
  args?: string[];
  env?: Record<string, string>;
}

/** What a local cluster consists of. */
export interface Layout {
  workers: Record<string, WorkerOptions>;
  /** One of each unless given. Further ones are named `gcs-2`, `nats-3`…, and 0 leaves a service out. */
  replicas?: Partial<Record<ServiceName | 'nats', number>>;
  /** For every service and worker. A change restarts the services; a worker sees it when it next starts. */
  env?: Record<string, string>;
  natsTeams?: NatsTeam[];
  postgresTemplate?: string;
  /** The last word on how a process is started, such as to route it through a proxy. */
  adjust?(program: Program): Program;
}

export function numberedWorkers(count: number, options: WorkerOptions): Layout['workers'] {
  return Object.fromEntries(Array.from({ length: count }, (_, index) => [`local-${index + 1}`, options]));
}

/** Saves about 25 MB in a Node process, for more frequent collections: for those that jobs do not pass through. */
export const SMALL_HEAP = '--max-semi-space-size=4';

/** They are named, so that the CUDA_VISIBLE_DEVICES of whoever starts the cluster hides none. */
export function standInGpuFlags(count: number): string[] {
  const indexes = Array.from({ length: count }, (_, index) => index).join();
  return [
    '--gpus',
    String(count),
    '--gpu-devices',
    indexes,
    '--gpu-model',
    'stand-in',
    '--label',
    'gpus=stand-in',
  ];
}

/** The built entry point of an application. */
export function mainOf(application: string): string {
  return fileURLToPath(new URL(`../../programs/${application}.js`, import.meta.url));
}
