import { join } from 'node:path';
import { setImmediate as nextTurn } from 'node:timers/promises';
import getPort from 'get-port';
import type { AttemptReading, Results, Tunnel } from '#contracts';
import { type Cgroup, freeMemoryBytes, sharedMemoryBytes } from '#domain/admission';
import type { Host } from '#runtime';
import type {
  JournalEntry,
  Launch,
  Machine,
  OutputChunk,
  ProcessListener,
  TaskProcess,
  Terms,
} from '../core/index.js';
import type { TaskUsers } from './accounts/task-users.js';
import type { ByteLink } from './byte-link.js';
import type { Containers } from './container/containers.js';
import type { ContainedTask, ContainerPlan } from './container/plan.js';
import { fetchExported, type TaskEnvironment } from './environment.js';
import type { TaskGpus } from './gpus/task-gpus.js';
import type { ImageStore } from './images/image-store.js';
import { feedInput } from './input.js';
import type { Survivor } from './keeper/keeper.js';
import type { UnreservedMemory } from './memory/unreserved-memory.js';
import { ProcessTree, type TreeContext } from './process-tree.js';
import { readText } from './read-text.js';
import { type Sandboxes, TEMPORARY } from './sandbox/sandboxes.js';
import type { TemporaryFolders } from './sandbox/temporary-folders.js';
import type { TaskUser } from './task-user.js';
import { serveTunnel } from './tunnels.js';
import type { Workdirs } from './workdirs.js';

const PROGRESS_MS = 500;

export interface MachineParts extends TreeContext {
  host: Host;
  link: ByteLink;
  /** The worker's own, whose limit bounds what is free. */
  cgroup?: Cgroup;
  unreserved: UnreservedMemory;
  workdirs: Workdirs;
  environment: TaskEnvironment;
  users: TaskUsers;
  temporaries: TemporaryFolders;
  gpus: TaskGpus;
  containers: Containers;
  images: ImageStore;
  /** Absent where none can be made. */
  sandboxes?: Sandboxes;
  /** The keepers that earlier workers left, by attempt. */
  survivors: Map<string, Survivor>;
}

export class RealMachine implements Machine {
  private readonly trees = new Map<string, ProcessTree>();
  /** Submitters' environments, from their download to the start. They never touch the disk. */
  private readonly exported = new Map<string, Record<string, string>>();

  constructor(private readonly parts: MachineParts) {}

  uptimeMs(): number {
    return this.parts.uptimeMs();
  }

  freeBytes(): number | undefined {
    const freeBytes = freeMemoryBytes(readText, this.parts.cgroup);
    return freeBytes === undefined ? undefined : freeBytes + this.parts.unreserved.reclaimableBytes;
  }

  makeRoom(neededBytes: number): number | undefined {
    const freeBytes = freeMemoryBytes(readText, this.parts.cgroup);
    return freeBytes === undefined ? undefined : this.parts.unreserved.makeRoom(neededBytes, freeBytes);
  }

  hasFilesInMemory(): boolean {
    return sharedMemoryBytes(readText, this.parts.cgroup) > this.parts.unreserved.headroomBytes;
  }

  freePort(): Promise<number | undefined> {
    return getPort().catch(() => undefined);
  }

  async fetch(launch: Launch, signal: AbortSignal): Promise<void> {
    const { link, workdirs } = this.parts;
    const [exported] = await Promise.all([
      fetchExported(link.call, launch, signal),
      launch.workdir && workdirs.fetch(launch, signal),
    ]);
    if (exported && !signal.aborted) this.exported.set(launch.attempt, exported);
  }

  resolveImage(launch: Launch, signal: AbortSignal): Promise<string> {
    return this.parts.images.resolve(launch, signal);
  }

  pullImage(launch: Launch, signal: AbortSignal): Promise<void> {
    return this.parts.images.pull(launch, signal);
  }

  start(launch: Launch, terms: Terms, listener: ProcessListener): TaskProcess {
    const tree = new ProcessTree(this.parts, launch.attempt, launch.memoryBytes, terms, listener);
    this.trees.set(launch.attempt, tree);
    this.launch(launch, tree).catch((error: Error) => tree.fail(error.message));
    return tree;
  }

  adopt(entry: JournalEntry, listener: ProcessListener): TaskProcess {
    const tree = new ProcessTree(this.parts, entry.attempt, entry.memoryBytes, entry, listener);
    this.trees.set(entry.attempt, tree);
    // The listener is not called before this has returned.
    queueMicrotask(() => {
      tree.adopt(entry, this.parts.survivors.get(entry.attempt));
      this.feed(entry.attempt, tree);
    });
    return tree;
  }

  readOutput(attempt: string): OutputChunk | undefined {
    return this.parts.spool.read(attempt);
  }

  releaseOutput(attempt: string, index: number): void {
    this.parts.spool.release(attempt, index);
  }

  collect(
    attempt: string,
    signal: AbortSignal,
    progressed: () => void,
  ): Promise<Results | undefined> | undefined {
    const { link, workdirs } = this.parts;
    const results = workdirs.collect(attempt, signal);
    if (!results) return undefined;
    // Packing a large folder sends nothing for a while, and is progress all the same.
    const timer = setInterval(() => link.isStalled || progressed(), PROGRESS_MS).unref();
    return results.finally(() => clearInterval(timer));
  }

  openTunnel(tunnel: Tunnel): void {
    const { link, host } = this.parts;
    serveTunnel(link.call, tunnel, this.trees.get(tunnel.attempt), host.log);
  }

  async measure(attempts: string[]): Promise<AttemptReading[]> {
    const readings: Promise<AttemptReading | undefined>[] = [];
    for (const attempt of attempts) {
      const reading = this.trees.get(attempt)?.measure();
      if (reading) readings.push(reading.then((used) => used && { attempt, ...used }));
      // A look into /proc is synchronous, and a thousand in a row would hold up leases and output.
      await nextTurn();
    }
    return (await Promise.all(readings)).flatMap((reading) => reading ?? []);
  }

  discard(attempt: string, reported: boolean): void {
    this.trees.delete(attempt);
    this.exported.delete(attempt);
    this.parts.spool.discard(attempt);
    this.parts.temporaries.discard(attempt);
    this.parts.containers.discard(attempt);
    this.parts.images.release(attempt);
    this.parts.workdirs.discard(attempt, reported);
  }

  private async launch(launch: Launch, tree: ProcessTree): Promise<void> {
    const { users, workdirs, environment, temporaries, sandboxes } = this.parts;
    const { attempt, workdir, outputFiles, stdin, pty, gpus, cpuMillis } = launch;
    const exported = this.exported.get(attempt);
    this.exported.delete(attempt);
    await tree.claimMemory();
    const user = await users.of(launch);
    const access = await this.parts.gpus.accessOf(launch, !!(user && sandboxes));
    if (tree.isOver) return;
    const folders = user && sandboxes && temporaries.makeForSandbox(launch, user);
    const temporary = folders ? TEMPORARY : temporaries.make(launch, user);
    const shipped = workdir && (await workdirs.unpack(launch, user));
    const cwd = shipped ? join(shipped, launch.cwd ?? '.') : (launch.cwd ?? environment.defaultCwd(user));
    const port = launch.port ? await this.freePort() : undefined;
    if (launch.port && port === undefined) throw new Error('the node has no free port for it');
    if (tree.isOver) return;
    const container = this.containerOf(launch, user, { cwd, shipped, edits: access.edits });
    const env = {
      ...(await environment.of(launch, { user, cwd, temporary, exported, imageEnv: container?.env, port })),
      ...access.env,
    };
    if (tree.isOver) return;
    const sandbox = user &&
      folders && [
        ...sandboxes.mountsOf(launch, { ...folders, user, cwd, shipped, env, container }),
        ...access.covers,
      ];
    tree.start({
      ...{ command: container?.command ?? launch.command, container: container?.request },
      ...{ cwd, user, sandbox, env, outputFiles, stdin, pty, port, gpus, cpuMillis },
    });
    if (stdin) this.feed(attempt, tree);
  }

  private containerOf(
    launch: Launch,
    user: TaskUser | undefined,
    { cwd, shipped, edits }: Pick<ContainedTask, 'cwd' | 'shipped' | 'edits'>,
  ): ContainerPlan | undefined {
    const { containers, images, environment } = this.parts;
    const { attempt, command, image: spec } = launch;
    if (!spec) return undefined;
    return containers.prepare(attempt, user, {
      ...{ spec, image: images.unpackedFor(attempt), command, shipped, edits },
      cwd: (shipped ?? launch.cwd) === undefined ? undefined : cwd,
      home: environment.homeOf(user),
      defaultCwd: environment.defaultCwd(user),
    });
  }

  private feed(attempt: string, tree: ProcessTree): void {
    void feedInput(this.parts.host, this.parts.link.call, attempt, tree);
  }
}
