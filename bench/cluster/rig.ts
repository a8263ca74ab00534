import { SERVICE_NAMES } from '#local-cluster';
import { TestCluster, until, type ClusterOptions } from '#testing';
import { Api } from './api.js';
import { timeMs, type Figures } from './figures.js';
import { SimulatedWorkers } from './simulated-workers.js';
import { cpuMsOf, memoryMbOf } from './meters.js';

export interface Scenario {
  summary: string;
  /** Too slow to repeat. */
  once?: true;
  /** Left out unless it is named. */
  optional?: true;
  /** It audits the ledger itself. */
  verifies?: true;
  cluster?: ClusterOptions;
  run(rig: Rig): Promise<Figures>;
}

const PROCESSES = [...SERVICE_NAMES, 'postgres', 'nats', 'local-1'];

/** A fresh cluster with default settings, a client, and simulated workers. */
export class Rig {
  readonly workers: SimulatedWorkers;

  private constructor(
    readonly cluster: TestCluster,
    readonly api: Api,
  ) {
    this.workers = new SimulatedWorkers(api, cluster.record.gatewayUrl);
  }

  /** The figures count only if the ledger then passes its audit. */
  static async run(scenario: Scenario, profileFolder: string | undefined): Promise<Figures> {
    // Under a fixed name, the threads of a program would write the same file.
    const profiling = (name: string): string[] => ['--cpu-prof', `--cpu-prof-dir=${profileFolder}/${name}`];
    const cluster = await TestCluster.start({
      workers: 0,
      ...scenario.cluster,
      adjust: (program) =>
        profileFolder && program.command === process.execPath
          ? { ...program, args: [...profiling(program.name), ...program.args] }
          : program,
    });
    const rig = new Rig(cluster, await Api.open(cluster.natsOptions, cluster.record.token));
    try {
      const figures = await scenario.run(rig);
      if (profileFolder) await rig.writeProfiles();
      if (!scenario.verifies) await cluster.verify();
      return figures;
    } catch (error) {
      console.error(cluster.logs());
      throw error;
    } finally {
      rig.workers.close();
      await rig.api.close();
      await cluster.close();
    }
  }

  /** By process; `driver` is this one, with the simulated workers. */
  cpuMs(): Figures {
    const { user, system } = process.cpuUsage();
    const costs = PROCESSES.flatMap((name) => {
      const pid = this.cluster.pid(name);
      return pid ? [[name, cpuMsOf(pid)] as const] : [];
    });
    return { ...Object.fromEntries(costs), driver: (user + system) / 1000 };
  }

  memoryMb(name: string, field: 'VmRSS' | 'VmHWM' = 'VmRSS'): number {
    return memoryMbOf(this.cluster.pid(name) ?? 0, field);
  }

  /** How many a second, and the CPU time that each one cost each process. */
  async rate(name: string, count: number, work: () => Promise<unknown>): Promise<Figures> {
    const before = this.cpuMs();
    const tookMs = await timeMs(work);
    const costs = Object.entries(this.cpuMs()).map(
      ([process, ms]) =>
        [`${name}.cpu.${process}.us`, (1000 * (ms - (before[process] ?? 0))) / count] as const,
    );
    return { [`${name}.perSecond`]: (1000 * count) / tookMs, ...Object.fromEntries(costs) };
  }

  /** Node writes a profile when it exits by itself. */
  private async writeProfiles(): Promise<void> {
    for (const name of [...SERVICE_NAMES.toReversed(), 'local-1'].filter((it) => this.cluster.pid(it))) {
      this.cluster.hold(name);
      await this.cluster.signal(name, 'SIGINT');
      await until(() => !this.cluster.pid(name), `${name} to exit`);
    }
    await this.cluster.change({ adjust: undefined });
    await this.cluster.restart('gcs');
  }
}
