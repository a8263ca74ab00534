import { existsSync, mkdirSync, readFileSync } from 'node:fs';
import { homedir } from 'node:os';
import { join, resolve } from 'node:path';
import { BerthError } from '#contracts';
import { writePrivate, type ProcessId } from '#servers';

const VERSION = 1;

/** Addresses and credentials. With several replicas, a URL is a comma-separated list. */
export interface ClusterRecord {
  httpUrl: string;
  gatewayUrl: string;
  natsUrl: string;
  /** The administrator's. */
  token: string;
  serviceToken: string;
  natsUser: string;
  natsPassword: string;
  postgresPassword: string;
  ports: Record<string, number>;
  stopped?: true;
}

export interface RunningProcess extends ProcessId {
  name: string;
  /** Of how it was started, to tell whether that is still how it is wanted. */
  fingerprint: string;
  stopSignal: NodeJS.Signals;
  /** Of the supervisor that started it. Release 0.1.0 did not note it. */
  release?: string;
}

/** What `berth up` asks of the supervisor. */
export interface ClusterRequest {
  id: string;
  workers: number;
  cpu?: string;
  memory?: string;
  /** Stand-ins that each worker declares. With 0 it looks for real ones. */
  gpus?: number;
  /** Declared on each worker of a demo's cluster, until the count of workers or GPUs is next given. */
  standInGpus?: number;
  settings: Record<string, string>;
}

interface Files {
  cluster: ClusterRecord;
  processes: { running: RunningProcess[] };
  request: ClusterRequest;
  /** The cluster is ready when the answer has neither `awaited` nor `error`. */
  answer: { id: string; awaited?: string; error?: string };
}

/** Where a local cluster keeps everything. Only the owner can read what Berth puts there. */
export class ClusterFolder {
  readonly path: string;

  constructor(path = process.env.BERTH_DIR || join(homedir(), '.berth')) {
    this.path = resolve(path);
  }

  create(): void {
    for (const name of ['logs', 'lock', 'tokens', 'workers'])
      mkdirSync(this.at(name), { recursive: true, mode: 0o700 });
  }

  at(...names: string[]): string {
    return join(this.path, ...names);
  }

  logFile(name: string): string {
    return this.at('logs', `${name}.log`);
  }

  read<N extends keyof Files>(name: N): Files[N] | undefined {
    const file = this.at(`${name}.json`);
    if (!existsSync(file)) return undefined;
    try {
      const { version, ...content } = JSON.parse(readFileSync(file, 'utf8')) as { version?: number };
      if (version !== VERSION) throw new Error(`this release of Berth cannot read version ${version}`);
      return content as Files[N];
    } catch (error) {
      throw new BerthError('unreadable', `${file}: ${(error as Error).message}`);
    }
  }

  write<N extends keyof Files>(name: N, content: Files[N]): void {
    const text = JSON.stringify({ version: VERSION, ...content }, undefined, 2);
    writePrivate(this.at(`${name}.json`), `${text}\n`);
  }
}
