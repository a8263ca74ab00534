import { existsSync } from 'node:fs';
import pLimit from 'p-limit';
import { BerthError } from '#contracts';
import { findNats, findPostgres, freePort, holdsWithin, isPortFree, until, type Program } from '#servers';
import type { ClusterFolder, ClusterRecord } from './folder.js';
import type { Layout } from './layout.js';
import { tryLock, type LockHolder } from './lock.js';
import { newCredentials, LocalPlan, portNames, type Installations } from './plan.js';
import { MARK, markOf, shutDown } from './shutdown.js';
import { Supervisor, type Supervised } from './supervisor.js';
import { LocalWorkers } from './workers.js';

/** How long a port may stay taken after its process has ended, before it counts as someone else's. */
const PORT_RELEASE_MS = 2000;
export const READY_TIMEOUT_MS = 180_000;

const ownerOf = (portName: string): string => portName.replace(/\/.*/, '');

/** A whole cluster on loopback, each part its own process, looked after by the process that opens it. */
export class LocalCluster {
  readonly supervisor: Supervisor;
  private readonly stopping = new AbortController();
  private readonly workers: LocalWorkers;
  private readonly mark: string;
  private readonly inTurn = pLimit(1);
  private installations?: Installations;
  private applied?: { layout: Layout; plan: LocalPlan };
  private stopped?: Promise<void>;

  /** Nothing is returned while another process looks after the folder. */
  static open(folder: ClusterFolder, role: LockHolder['role'] = 'caller'): LocalCluster | undefined {
    folder.create();
    const release = tryLock(folder, role);
    return release && new LocalCluster(folder, release);
  }

  private constructor(
    readonly folder: ClusterFolder,
    private readonly release: () => void,
  ) {
    this.supervisor = new Supervisor(folder);
    this.workers = new LocalWorkers(folder, this.stopping.signal, (name) => this.supervisor.held.add(name));
    this.mark = markOf(folder);
  }

  get record(): ClusterRecord {
    return this.plan.record;
  }

  databaseUrl(database: string): string {
    return this.plan.databaseUrl(database);
  }

  /** Starts, restarts and stops processes to match the layout, without waiting for them. */
  apply(layout: Layout): Promise<void> {
    return this.inTurn(() => this.replan(layout));
  }

  /** Returns once the named processes, or all that are not held, are ready. */
  async ready(names?: string[]): Promise<void> {
    let awaited: string | undefined;
    const isReady = async (): Promise<boolean> => !(awaited = await this.supervisor.awaited(names, awaited));
    if (!(await holdsWithin(READY_TIMEOUT_MS, isReady)))
      throw new BerthError('timeout', `${awaited} is not ready; see ${this.folder.logFile(awaited ?? '')}`);
  }

  /** Ends every process, tasks included, and keeps the data. */
  stop(graceMs?: number): Promise<void> {
    return (this.stopped ??= this.inTurn(async () => {
      this.stopping.abort();
      await shutDown(this.folder, this.mark, await this.supervisor.halt(), graceMs);
      if (!existsSync(this.folder.at('lock'))) return;
      const record = this.folder.read('cluster');
      if (record) this.folder.write('cluster', { ...record, stopped: true });
      this.folder.write('processes', { running: [] });
      this.release();
    }));
  }

  private get plan(): LocalPlan {
    if (!this.applied) throw new Error('no layout has been applied');
    return this.applied.plan;
  }

  private async replan(layout: Layout, lostPort?: string): Promise<void> {
    if (this.stopping.signal.aborted) return;
    const { folder } = this;
    const [postgres, nats] = this.installations
      ? [this.installations.postgres, this.installations.nats]
      : await Promise.all([findPostgres(folder.at('postgres')), findNats()]);
    this.installations = { postgres, nats };

    const earlier = this.applied?.plan.record ?? folder.read('cluster');
    const ports = { ...earlier?.ports };
    for (const name of portNames(layout)) {
      const port = ports[name];
      const inOurHands = this.applied || this.supervisor.running(ownerOf(name));
      if (port && name !== lostPort && (inOurHands || (await isPortFree(port)))) continue;
      ports[name] = await until(async () => {
        const free = await freePort();
        return !Object.values(ports).includes(free) && free;
      }, 'a free port');
    }
    const plan = new LocalPlan(folder, layout, earlier ?? newCredentials(), ports);
    folder.write('cluster', plan.record);
    this.applied = { layout, plan };

    const finish = (program: Program, startEnv?: Layout['env']): Supervised => ({
      ...(layout.adjust?.(program) ?? program),
      startEnv: { ...startEnv, [MARK]: this.mark },
    });
    this.supervisor.want([
      ...plan.programs(this.installations).map((program) => finish(this.withPortCheck(program))),
      ...Object.entries(layout.workers).map(([name, options]) => ({
        ...finish(this.workers.program(name, options, plan.record), layout.env),
        adoptsTasks: true,
      })),
    ]);
  }

  /** A port that a stranger took while its process was dead is replaced, and all who use it restart. */
  private withPortCheck(program: Program): Program {
    const prepare = async (): Promise<void> => {
      await program.prepare?.();
      for (const [name, port] of Object.entries(this.record.ports)) {
        if (ownerOf(name) !== program.name || (await holdsWithin(PORT_RELEASE_MS, () => isPortFree(port))))
          continue;
        void this.inTurn(async () => this.applied && this.replan(this.applied.layout, name)).catch(
          () => undefined,
        );
        throw new Error(`port ${port} is taken`);
      }
    };
    return { ...program, prepare };
  }
}
