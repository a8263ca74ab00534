import { existsSync, rmSync } from 'node:fs';
import { BerthClient } from '#client';
import { nodeFetch } from '#client/node';
import { BerthError, bytes, millis } from '#contracts';
import { isListening, until, writePrivate, type Program } from '#servers';
import type { ClusterFolder, ClusterRecord } from './folder.js';
import { mainOf, standInGpuFlags, type WorkerOptions } from './layout.js';
import { MARK } from './shutdown.js';

/** The cluster belongs to one person. */
const OWNER_FLAGS = ['--allow-mixed-projects', '--allow-mount', '/', '--allow-local-images', '/'];

/** Gives each local worker a token that is bound to its node, and says how the worker is started. */
export class LocalWorkers {
  /** Once a token is known to be in force, its worker can restart while gcs is down. */
  private readonly admitted = new Set<string>();

  constructor(
    private readonly folder: ClusterFolder,
    private readonly signal: AbortSignal,
    /** For a worker whose node is retired, which could never join. */
    private readonly leaveOut: (name: string) => void,
  ) {}

  program(name: string, options: WorkerOptions, record: ClusterRecord): Program {
    const client = new BerthClient({ url: record.httpUrl, token: record.token, fetch: nodeFetch() });
    const flags = Object.entries({
      join: record.gatewayUrl,
      'token-file': this.folder.at('tokens', name),
      name,
      dir: this.folder.at('workers', name),
      // A copy of this machine has its own copy of the cluster too.
      'machine-id': 'local',
      'pass-env': MARK,
      cpu: options.cpu,
      memory: options.memory,
      // Tasks run as whoever owns the cluster, so that they can use the folder they were submitted from.
      user: process.getuid?.() === 0 ? 'root' : undefined,
    }).flatMap(([flag, value]) => (value === undefined ? [] : [`--${flag}`, String(value)]));
    const labels = Object.entries(options.labels ?? {}).flatMap((label) => ['--label', label.join('=')]);
    const gpus = options.standInGpus ? standInGpuFlags(options.standInGpus) : [];
    return {
      name,
      command: process.execPath,
      args: [mainOf('worker'), ...flags, ...OWNER_FLAGS, ...labels, ...gpus, ...(options.args ?? [])],
      env: options.env,
      stopSignal: 'SIGINT',
      prepare: () => this.admit(name, client, record),
      isReady: () => this.hasJoined(name, options, client),
    };
  }

  private async admit(name: string, client: BerthClient, record: ClusterRecord): Promise<void> {
    const call = { signal: this.signal };
    const wasAdmitted = this.admitted.has(name);
    // Quicker than the client's own retries, which back off.
    if (!wasAdmitted) await until(() => this.signal.aborted || isListening(record.ports.gcs ?? 0), 'gcs');
    const asking = client.query(
      'node.get',
      { node: name },
      { ...call, retryForMs: wasAdmitted ? 0 : undefined },
    );
    if ((await asking.catch(() => undefined))?.state === 'RETIRED') return this.leaveOut(name);
    if (wasAdmitted) return;
    const file = this.folder.at('tokens', name);
    let listed = false;
    for await (const token of client.tokens(call)) listed ||= token.name === name;
    if (!listed || !existsSync(file)) {
      rmSync(file, { force: true });
      if (listed) await client.command('token.revoke', { token: name }, call);
      writePrivate(file, (await client.createToken({ name, role: 'worker', node: name }, call)).secret);
    }
    this.admitted.add(name);
  }

  private async hasJoined(
    name: string,
    { cpu, memory, standInGpus }: WorkerOptions,
    client: BerthClient,
  ): Promise<boolean> {
    try {
      const { state, capacity, drain, gpus } = await client.query(
        'node.get',
        { node: name },
        { retryForMs: 0 },
      );
      return (
        (state === 'ALIVE' || (state === 'DRAINING' && drain?.reason !== 'shutdown')) &&
        (cpu === undefined || capacity.cpuMillis === millis.parse(cpu)) &&
        (memory === undefined || capacity.memoryBytes === bytes.parse(memory)) &&
        (standInGpus === undefined || gpus.filter(({ model }) => model === 'stand-in').length === standInGpus)
      );
    } catch (error) {
      if (error instanceof BerthError) return false;
      throw error;
    }
  }
}
