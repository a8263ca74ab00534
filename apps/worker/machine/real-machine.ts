import { join } from 'node:path';
import getPort from 'get-port';
import { type Cgroup, freeMemoryBytes } from '#domain/admission';
import type {
  JournalEntry,
  Launch,
  Machine,
  OutputChunk,
  ProcessListener,
  TaskProcess,
  Terms,
} from '../core/index.js';
import type { TaskEnvironment } from './environment.js';
import type { Survivor } from './keeper/keeper.js';
import { ProcessTree, type TreeContext } from './process-tree.js';
import { readText } from './read-text.js';
import type { TaskUsers } from './task-user.js';
import type { Workdirs } from './workdirs.js';

export interface MachineParts extends TreeContext {
  /** The worker's own, whose limit bounds what is free. */
  cgroup?: Cgroup;
  workdirs: Workdirs;
  environment: TaskEnvironment;
  users: TaskUsers;
  /** The keepers that earlier workers left, by attempt. */
  survivors: Map<string, Survivor>;
}

export class RealMachine implements Machine {
  constructor(private readonly parts: MachineParts) {}

  uptimeMs(): number {
    return this.parts.uptimeMs();
  }

  freeBytes(): number | undefined {
    return freeMemoryBytes(readText, this.parts.cgroup);
  }

  freePort(): Promise<number | undefined> {
    return getPort().catch(() => undefined);
  }

  start(launch: Launch, terms: Terms, listener: ProcessListener): TaskProcess {
    const tree = new ProcessTree(this.parts, launch.attempt, launch.memoryBytes, terms, listener);
    this.launch(launch, tree).catch((error: Error) => tree.failToStart(error.message));
    return tree;
  }

  adopt(entry: JournalEntry, listener: ProcessListener): TaskProcess {
    const tree = new ProcessTree(this.parts, entry.attempt, entry.memoryBytes, entry, listener);
    // The listener is not called before this has returned.
    queueMicrotask(() => tree.adopt(entry, this.parts.survivors.get(entry.attempt)));
    return tree;
  }

  readOutput(attempt: string): OutputChunk | undefined {
    return this.parts.spool.read(attempt);
  }

  discard(attempt: string): void {
    this.parts.spool.discard(attempt);
    this.parts.workdirs.discard(attempt);
  }

  private async launch(launch: Launch, tree: ProcessTree): Promise<void> {
    const { users, workdirs, environment } = this.parts;
    const { attempt, command, workdir } = launch;
    const user = users.of(launch.project);
    const cwd = workdir
      ? join(await workdirs.unpack(workdir, attempt, user), launch.cwd ?? '.')
      : (launch.cwd ?? environment.defaultCwd(user));
    tree.start({ command, cwd, user, env: environment.of(launch, user, cwd) });
  }
}
