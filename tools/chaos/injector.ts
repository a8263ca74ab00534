import { randomBytes } from 'node:crypto';
import { readFileSync, rmSync, statSync, truncateSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { setTimeout as sleep } from 'node:timers/promises';
import { connect } from 'nats';
import { STREAMS, type StreamKind } from '#contracts';
import { Backups, holdsWithin, until, type TestCluster } from '#testing';
import type { Clocks } from './clocks.js';
import type { Clones } from './clones.js';
import type { Disk } from './disk.js';
import type { History } from './history.js';
import type { Network } from './network.js';
import { LEASE_MS, NATS_NODES, SERVICES, WORKERS, type Fault, type Kind } from './plan.js';
import type { Condition, Tasks } from './tasks.js';
import type { TraceFile } from './trace-file.js';
import type { Workload } from './workload.js';

const RECOVERY_MS = 90_000;
/** Commands that a restore is to take away. */
const COMMANDS_AFTER_BACKUP = 3;
/** Other faults can put a node's death off for as long as they come. */
const DEATH_MS = 30_000;
/** From a node's death until its tasks run elsewhere. */
const RERUN_MS = LEASE_MS + 4000;
/** Long enough for several jobs to fail there. */
const BROKEN_MS = 8000;
/** A drain's deadline is a time of day, so the run must wait out a step back in gcs. Any step beyond the lease will do. */
const JUMP_MS = { gcs: 60_000, worker: 30 * 86_400_000 };

export interface Stage {
  cluster: TestCluster;
  network: Network;
  workload: Workload;
  history: History;
  traces: TraceFile;
  tasks: Tasks;
  clocks: Clocks;
  clones: Clones;
  disk: Disk | undefined;
  /** For files that no fault touches. */
  scratch: string;
}

type Disturbance = 'cut' | 'stall';
type Meanwhile = () => Promise<unknown>;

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

  kill({ target, durationMs }: Fault): Promise<void> {
    return this.whileDead(target, () => sleep(WORKERS.includes(target) ? durationMs : durationMs / 4));
  }

  freeze({ target, durationMs }: Fault): Promise<void> {
    return this.whileFrozen(target, () => sleep(durationMs));
  }

  cut({ target, variant, durationMs }: Fault): Promise<void> {
    return this.whileDisturbed(target, 'cut', () => sleep(durationMs), variant);
  }

  stall({ target, variant, durationMs }: Fault): Promise<void> {
    return this.whileDisturbed(target, 'stall', () => sleep(durationMs), variant);
  }

  partition(fault: Fault): Promise<void> {
    return this.whileDisturbed(fault.target, fault.variant as Disturbance, () => this.outlastLease(fault));
  }

  'long-freeze'(fault: Fault): Promise<void> {
    return this.whileFrozen(fault.target, () => this.outlastLease(fault));
  }

  'long-kill'(fault: Fault): Promise<void> {
    return this.whileDead(fault.target, () => this.outlastLease(fault));
  }

  /** The two then contend for the node. Whichever does not have it may exit, and is started again. */
  async clone(fault: Fault): Promise<void> {
    const { target, variant, durationMs } = fault;
    const { cluster, clones } = this.stage;
    this.checkAlive([target]);
    const logFile = cluster.folder.logFile(target);
    const loggedBytes = statSync(logFile).size;
    await clones.beside(cluster, target, async (clone) => {
      if (variant === 'cut-off')
        await this.whileDisturbed(target, 'cut', () =>
          Promise.all([this.outlastLease(fault), clone.answered()]),
        );
      await clone.answered();
      await sleep(durationMs);
    });
    const wasRefused = readFileSync(logFile)
      .subarray(loggedBytes)
      .includes('berth worker: the cluster refused');
    if (wasRefused) this.pids.set(target, cluster.pid(target));
  }

  'damage-journal'({ target, variant, durationMs }: Fault): Promise<void> {
    const journal = this.stage.cluster.folder.at('workers', target, 'state', 'journal.jsonl');
    return this.whileDead(target, () => {
      // An earlier fault may have deleted it, and its worker been killed before it made another.
      const { size = 0 } = statSync(journal, { throwIfNoEntry: false }) ?? {};
      if (variant === 'deleted') rmSync(journal, { force: true });
      else if (variant === 'garbage') writeFileSync(journal, randomBytes(size));
      else if (size > 0) truncateSync(journal, Math.floor(size / 2));
      return sleep(durationMs);
    });
  }

  async 'break-node'({ target, variant, durationMs }: Fault): Promise<void> {
    this.stage.tasks.install(target, variant as Condition);
    await sleep(BROKEN_MS + durationMs);
    this.stage.tasks.install(target, 'sound');
  }

  /** It jumps twice, since the clock is then put right. */
  async 'jump-clock'({ target, variant, durationMs }: Fault): Promise<void> {
    const stepMs = WORKERS.includes(target) ? JUMP_MS.worker : JUMP_MS.gcs;
    this.stage.clocks.set(target, variant === 'forward' ? stepMs : -stepMs);
    await sleep(LEASE_MS + durationMs);
    this.stage.clocks.set(target, 0);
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
    const { cluster, workload, history, traces, scratch } = this.stage;
    const backups = new Backups(cluster);
    const file = join(scratch, 'gcs.dump');
    const noticed = async (): Promise<number[]> =>
      (await cluster.events('timeline.started')).map(({ position }) => position);
    await cluster.ready('postgres');
    const earlier = (await noticed()).length;
    const backupAtMs = performance.now();
    await backups.dump('gcs', file);
    await until(() => workload.progresses(COMMANDS_AFTER_BACKUP, RECOVERY_MS), 'commands to lose', 0);
    traces.note({ kind: 'restore' });
    history.restores.push({ backupAtMs, replaced: await backups.restore('gcs', file) });
    const recorded = async (): Promise<boolean> => (await noticed()).length > earlier || sleep(300, false);
    if (!(await holdsWithin(RECOVERY_MS, recorded)))
      history.problems.push(`restore ${history.restores.length} was not noticed`);
  }

  private async outlastLease({ target, durationMs }: Fault): Promise<void> {
    const { client } = this.stage.cluster;
    const isDead = async (): Promise<boolean> =>
      (await client.query('node.get', { node: target })).state === 'DEAD' || sleep(300, false);
    await holdsWithin(DEATH_MS, isDead);
    await sleep(RERUN_MS + durationMs);
  }

  private async whileDead(target: string, meanwhile: Meanwhile): Promise<void> {
    const { cluster } = this.stage;
    this.checkAlive([target]);
    await cluster.kill(target, { restart: false });
    await meanwhile().finally(() => cluster.restart(target, { wait: false }));
    if (this.pids.has(target)) this.pids.set(target, cluster.pid(target));
  }

  private async whileFrozen(target: string, meanwhile: Meanwhile): Promise<void> {
    await this.stage.cluster.freeze(target);
    await meanwhile().finally(() => this.stage.cluster.resume(target));
  }

  private async whileDisturbed(
    target: string,
    how: Disturbance,
    meanwhile: Meanwhile,
    toward = '',
  ): Promise<void> {
    const { network, cluster } = this.stage;
    const ports = Object.entries(cluster.record.ports).flatMap(([name, port]) =>
      name.startsWith(toward) ? port : [],
    );
    const links = network.linksOf(target, ports);
    if (links.length === 0) throw new Error(`${target} has no connection to disturb`);
    for (const link of links) link[how]();
    await meanwhile().finally(() => links.forEach((link) => link.heal()));
  }
}
