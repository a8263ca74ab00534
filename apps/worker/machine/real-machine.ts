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
} from '../core/index.js';
import type { TaskEnvironment } from './environment.js';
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
}

export class RealMachine implements Machine {
  constructor(private readonly parts: MachineParts) {}

  freeBytes(): number | undefined {
    return freeMemoryBytes(readText, this.parts.cgroup);
  }

  freePort(): Promise<number | undefined> {
    return getPort().catch(() => undefined);
  }

  start(launch: Launch, listener: ProcessListener): TaskProcess {
    const tree = new ProcessTree(this.parts, launch.attempt, launch.memoryBytes, listener);
    this.launch(launch, tree).catch((error: Error) => tree.failToStart(error.message));
    return tree;
  }

  adopt({ attempt, memoryBytes }: JournalEntry, listener: ProcessListener): TaskProcess {
    const tree = new ProcessTree(this.parts, attempt, memoryBytes, listener);
    // The listener is not called before this has returned.
    queueMicrotask(() => tree.adopt());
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
