import { BerthClient } from '#client';
import { nodeFetch } from '#client/node';
import type { EventData, EventType, LedgerEvent } from '#contracts';
import {
  LocalCluster,
  numberedWorkers,
  type ClusterRecord,
  type Layout,
  type WorkerOptions,
} from '#local-cluster';
import { bodyAt, descendantsOf, kill, replicaNames, signal, until, type ProcessId } from '#servers';
import { postgresTemplate } from './postgres-template.js';
import { Sandbox } from './sandbox.js';

const WORKER_DEFAULTS = { cpu: 4, memory: '4Gi' };
/** The data is thrown away, so an orderly stop is not worth waiting for. */
const CLOSING_GRACE_MS = 0;
const METRICS_TIMEOUT_MS = 10_000;
const EVENT_TIMEOUT_MS = 60_000;

type EventOf<T extends EventType> = Extract<LedgerEvent, { type: T }>;

function matches(event: LedgerEvent, type: EventType | undefined, data: object): boolean {
  const fields: Record<string, unknown> = event.data;
  return (
    (!type || event.type === type) && Object.entries(data).every(([key, value]) => fields[key] === value)
  );
}

export interface ClusterOptions extends Omit<Layout, 'workers' | 'postgresTemplate'> {
  /** A count of workers named `local-1`…, or each by name. One unless given. */
  workers?: number | Layout['workers'];
  /** For every worker, over 4 cores and 4Gi. */
  worker?: WorkerOptions;
}

/** A real cluster that this process supervises, so that a test decides what dies and what comes back. */
export class TestCluster extends Sandbox {
  private readonly cluster: LocalCluster;
  private readonly workerDefaults: WorkerOptions;
  private layout: Layout;

  static async start(options: ClusterOptions = {}): Promise<TestCluster> {
    const cluster = new TestCluster(options);
    try {
      await cluster.change({ postgresTemplate: await postgresTemplate() });
      return cluster;
    } catch (error) {
      console.error(cluster.logs());
      await cluster.close();
      throw error;
    }
  }

  private constructor({ workers = 1, worker, ...layout }: ClusterOptions) {
    super();
    const cluster = LocalCluster.open(this.folder);
    if (!cluster) throw new Error(`${this.folder.path} is in use`);
    this.cluster = cluster;
    this.workerDefaults = { ...WORKER_DEFAULTS, ...worker };
    const named = Object.entries(typeof workers === 'number' ? numberedWorkers(workers, {}) : workers);
    this.layout = {
      ...layout,
      workers: Object.fromEntries(named.map(([name, own]) => [name, { ...this.workerDefaults, ...own }])),
    };
  }

  /** Addresses, ports by process name, and credentials. */
  get record(): ClusterRecord {
    return this.cluster.record;
  }

  /** As the administrator. */
  get client(): BerthClient {
    return this.clientOf(this.record.token);
  }

  clientOf(token: string): BerthClient {
    return new BerthClient({ url: this.record.httpUrl, token, retryForMs: 60_000, fetch: nodeFetch() });
  }

  /** For `connect` of the `nats` package, as the services' user. */
  get natsOptions(): { servers: string[]; user: string; pass: string } {
    const { natsUrl, natsUser, natsPassword } = this.record;
    return { servers: natsUrl.split(','), user: natsUser, pass: natsPassword };
  }

  databaseUrl(database: 'gcs' | 'autoscaler' = 'gcs'): string {
    return this.cluster.databaseUrl(database);
  }

  /** Applies other settings or replica counts. What they affect restarts. */
  async change(layout: Partial<Layout>): Promise<void> {
    this.layout = { ...this.layout, ...layout };
    await this.cluster.apply(this.layout);
    await this.ready();
  }

  /** Waits for the named processes, or for all that were not left dead. */
  ready(...names: string[]): Promise<void> {
    return this.cluster.ready(names.length > 0 ? names : undefined);
  }

  /** Returns when its node has joined. An existing worker restarts with the new options. */
  async addWorker(name: string, options?: WorkerOptions): Promise<void> {
    await this.setWorkers({ ...this.layout.workers, [name]: { ...this.workerDefaults, ...options } }, name);
  }

  /** Stops it as Ctrl-C would, and returns when its node is dead. */
  async removeWorker(name: string): Promise<void> {
    await this.setWorkers(
      Object.fromEntries(Object.entries(this.layout.workers).filter(([other]) => other !== name)),
      name,
    );
    await this.death(name);
  }

  /** `kill -9`. It returns once the process is gone, which restarts by itself unless told otherwise. */
  async kill(name: string, { restart = true } = {}): Promise<void> {
    const target = await this.process(name);
    if (!restart) this.hold(name);
    // Several kills in a row must not pass for a process that does not start.
    this.cluster.supervisor.forgive();
    await kill(target);
  }

  /** From now on, the process stays dead when it ends, until `restart`. */
  hold(name: string): void {
    this.cluster.supervisor.held.add(name);
  }

  /** Kills the process if it runs, starts it, and unless told otherwise waits until it is ready. */
  async restart(name: string, { wait = true } = {}): Promise<void> {
    const { supervisor } = this.cluster;
    const running = supervisor.running(name);
    if (running) await kill(running);
    supervisor.held.delete(name);
    supervisor.forgive();
    await (wait ? this.ready(name) : this.process(name));
  }

  async signal(name: string, sent: NodeJS.Signals): Promise<void> {
    signal(await this.process(name), sent);
  }

  freeze(name: string): Promise<void> {
    return this.signalAll(name, 'SIGSTOP');
  }

  resume(name: string): Promise<void> {
    return this.signalAll(name, 'SIGCONT');
  }

  /** The whole ledger, or its events of one type whose data has these values. */
  async events<T extends EventType = EventType>(
    type?: T,
    data: Partial<EventData<T>> = {},
  ): Promise<EventOf<T>[]> {
    const events = [];
    for await (const event of this.client.events()) if (matches(event, type, data)) events.push(event);
    return events as EventOf<T>[];
  }

  /** Waits for the first such event after a position. */
  async event<T extends EventType>(
    type: T,
    data: Partial<EventData<T>> = {},
    after = 0,
  ): Promise<EventOf<T>> {
    const signal = AbortSignal.timeout(EVENT_TIMEOUT_MS);
    try {
      for await (const event of this.client.events({ after, follow: true, signal }))
        if (matches(event, type, data)) return event as EventOf<T>;
    } catch (error) {
      if (!signal.aborted) throw error;
    }
    throw new Error(`gave up waiting for ${type} ${JSON.stringify(data)}`);
  }

  /** Waits until the ledger has the node's death, which follows its worker's goodbye. */
  async death(node: string): Promise<void> {
    const isDead = async (): Promise<boolean> =>
      (await this.client.query('node.get', { node })).state === 'DEAD';
    await until(isDead, `${node} to be dead`);
  }

  /** One of a service's metrics, or nothing while it does not answer. */
  async metric(name: string, metric: string): Promise<number | undefined> {
    const port = this.record.ports[name];
    const text = port ? await bodyAt(port, '/metrics', METRICS_TIMEOUT_MS).catch(() => '') : '';
    const line = text.split('\n').find((one) => one.startsWith(`${metric} `));
    return line === undefined ? undefined : Number(line.slice(metric.length));
  }

  /** The name of the gcs that leads, once one does. */
  leader(among = replicaNames('gcs', this.layout.replicas?.gcs ?? 1)): Promise<string> {
    return until(async () => {
      const leads = await Promise.all(among.map((name) => this.metric(name, 'berth_gcs_leading')));
      return among[leads.indexOf(1)];
    }, 'a gcs to lead');
  }

  /** Throws unless `berth audit verify` passes. */
  verify(): Promise<string> {
    return this.output('audit', 'verify');
  }

  protected override stopCluster(): Promise<void> {
    return this.cluster.stop(CLOSING_GRACE_MS);
  }

  /** Postgres serves each connection from a process of its own, so those freeze with it. */
  private async signalAll(name: string, sent: NodeJS.Signals): Promise<void> {
    const target = await this.process(name);
    signal(target, sent);
    if (name === 'postgres') for (const backend of descendantsOf([target])) signal(backend, sent);
  }

  private async setWorkers(workers: Layout['workers'], changed: string): Promise<void> {
    this.layout = { ...this.layout, workers };
    this.cluster.supervisor.held.delete(changed);
    await this.cluster.apply(this.layout);
    await this.ready(changed);
  }

  private process(name: string): Promise<ProcessId> {
    return until(() => this.cluster.supervisor.running(name), `${name} to run`);
  }
}
