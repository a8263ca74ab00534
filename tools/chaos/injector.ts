import { join } from 'node:path';
import { setTimeout as sleep } from 'node:timers/promises';
import { connect } from 'nats';
import { STREAMS, type StreamKind } from '#contracts';
import { Backups, holdsWithin, until, type TestCluster } from '#testing';
import type { Disk } from './disk.js';
import type { History } from './history.js';
import type { Network } from './network.js';
import { NATS_NODES, SERVICES, WORKERS, type Fault, type Kind } from './plan.js';
import type { Workload } from './workload.js';

const RECOVERY_MS = 90_000;
/** Commands that a restore is to take away. */
const COMMANDS_AFTER_BACKUP = 3;

export interface Stage {
  cluster: TestCluster;
  network: Network;
  workload: Workload;
  history: History;
  disk: Disk | undefined;
  /** For files that no fault touches. */
  scratch: string;
}

/** Brings each kind of fault about, and takes it away again. */
export class Injector implements Record<Kind, (fault: Fault) => Promise<void>> {
  private readonly pids = new Map<string, number | undefined>();

  constructor(private readonly stage: Stage) {
    for (const name of [...SERVICES, ...WORKERS]) this.pids.set(name, stage.cluster.pid(name));
  }

  /** Berth's own processes may end only by being killed. */
  checkAlive(names = [...this.pids.keys()]): void {
    const { cluster, history } = this.stage;
    for (const name of names.filter((one) => this.pids.has(one))) {
      const pid = cluster.pid(name);
      if (pid !== this.pids.get(name)) history.problems.push(`${name} exited by itself`);
      this.pids.set(name, pid);
    }
  }

  async kill({ target, durationMs }: Fault): Promise<void> {
    const { cluster } = this.stage;
    this.checkAlive([target]);
    await cluster.kill(target, { restart: false });
    await sleep(WORKERS.includes(target) ? durationMs : durationMs / 4);
    await cluster.restart(target, { wait: false });
    if (this.pids.has(target)) this.pids.set(target, cluster.pid(target));
  }

  async freeze({ target, durationMs }: Fault): Promise<void> {
    await this.stage.cluster.freeze(target);
    await sleep(durationMs);
    await this.stage.cluster.resume(target);
  }

  cut(fault: Fault): Promise<void> {
    return this.disturb(fault, 'cut');
  }

  stall(fault: Fault): Promise<void> {
    return this.disturb(fault, 'stall');
  }

  /** Tries until NATS has a quorum that confirms it. */
  async 'delete-stream'({ target }: Fault): Promise<void> {
    const deleted = async (): Promise<boolean> => {
      const nats = await connect({ ...this.stage.cluster.natsOptions, timeout: 1000, reconnect: false });
      try {
        const { streams } = await nats.jetstreamManager({ checkAPI: false, timeout: 2000 });
        return await streams.delete(STREAMS[target as StreamKind]);
      } finally {
        await nats.close();
      }
    };
    await until(() => deleted().catch(() => sleep(200)), `the ${target} stream to be deleted`, RECOVERY_MS);
  }

  /** Under Postgres, NATS, the workers and every log at once. */
  async 'full-disk'({ durationMs }: Fault): Promise<void> {
    const { disk, cluster } = this.stage;
    await disk?.fill();
    for (let leftMs = 2000 + durationMs; leftMs > 0; leftMs -= 100) {
      await sleep(100);
      disk?.topUp();
    }
    await disk?.free();
    // A NATS server that ran out of space keeps JetStream off until it is restarted.
    await Promise.all(NATS_NODES.map((name) => cluster.restart(name)));
  }

  /** Under the running services, which is harder on them than what docs/backup.md advises. */
  async restore(): Promise<void> {
    const { cluster, workload, history, scratch } = this.stage;
    const backups = new Backups(cluster);
    const file = join(scratch, 'gcs.dump');
    const noticed = async (): Promise<number[]> =>
      (await cluster.events('timeline.started')).map(({ position }) => position);
    await cluster.ready('postgres');
    const earlier = (await noticed()).length;
    const backupAtMs = performance.now();
    await backups.dump('gcs', file);
    await until(() => workload.progresses(COMMANDS_AFTER_BACKUP, RECOVERY_MS), 'commands to lose', 0);
    history.restores.push({ backupAtMs, replaced: await backups.restore('gcs', file) });
    const recorded = async (): Promise<boolean> => (await noticed()).length > earlier || sleep(300, false);
    if (!(await holdsWithin(RECOVERY_MS, recorded)))
      history.problems.push(`restore ${history.restores.length} was not noticed`);
  }

  private async disturb({ target, toward, durationMs }: Fault, how: 'cut' | 'stall'): Promise<void> {
    const { network, cluster } = this.stage;
    const ports = Object.entries(cluster.record.ports).flatMap(([name, port]) =>
      name.startsWith(toward) ? port : [],
    );
    const links = network.linksOf(target, ports);
    if (links.length === 0) throw new Error(`${target} has no connection to disturb`);
    for (const link of links) link[how]();
    await sleep(durationMs);
    for (const link of links) link.heal();
  }
}
