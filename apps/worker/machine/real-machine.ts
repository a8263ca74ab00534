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
import type { KeeperPool } from './keeper/pool.js';
import { ProcessTree, type TreeContext } from './process-tree.js';
import { isAlive } from './processes.js';
import { readText } from './read-text.js';
import type { Spool } from './spool.js';
import { MARKER_VARIABLE } from './strays.js';
import type { TaskUsers } from './task-user.js';
import type { Workdirs } from './workdirs.js';

const ADOPTED_POLL_MS = 100;

export interface MachineParts extends TreeContext {
  /** The worker's own, whose limit bounds what is free. */
  cgroup?: Cgroup;
  keepers: KeeperPool;
  spool: Spool;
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
    this.launch(launch, tree, listener).catch((error: Error) => tree.failed(error.message));
    return tree;
  }

  /** The earlier worker's keepers cannot be spoken to, but they leave their output and result in the spool. */
  adopt({ attempt, memoryBytes }: JournalEntry, listener: ProcessListener): TaskProcess {
    const { journal, spool } = this.parts;
    const tree = new ProcessTree(this.parts, attempt, memoryBytes, listener);
    const { keeper } = journal.noteOf(attempt);
    const poll = (first: boolean): void => {
      if (keeper && isAlive(keeper)) {
        if (first) tree.started();
        setTimeout(poll, ADOPTED_POLL_MS, false);
        return listener.output();
      }
      const left = spool.resultOf(attempt);
      if (left) tree.ended(left.result, left.atMs);
      else void tree.lost();
    };
    queueMicrotask(() => poll(true));
    return tree;
  }

  readOutput(attempt: string): OutputChunk | undefined {
    return this.parts.spool.read(attempt);
  }

  discard(attempt: string): void {
    this.parts.spool.discard(attempt);
    this.parts.workdirs.discard(attempt);
  }

  private async launch(launch: Launch, tree: ProcessTree, listener: ProcessListener): Promise<void> {
    const { journal, keepers, spool, workdirs, environment, cgroups } = this.parts;
    const { attempt, command, workdir } = launch;
    const user = this.parts.users.of(launch.project);
    const cwd = workdir
      ? join(await workdirs.unpack(workdir, attempt, user), launch.cwd ?? '.')
      : (launch.cwd ?? environment.defaultCwd(user));
    if (tree.wanted) throw new Error('it was stopped before it started');
    const env = { ...environment.of(launch, user, cwd), [MARKER_VARIABLE]: tree.marker };
    const cgroup = cgroups?.create(attempt, launch.memoryBytes);
    const keeper = keepers.take();
    tree.intent = { program: command[0], cwd };
    tree.launchedAtMs = Date.now();
    journal.note(attempt, { keeper: keeper.identity });
    keeper.run({ prefix: spool.prefixOf(attempt), cgroup, user, cwd, command, env }, (reply) => {
      if (reply.kind === 'started') return tree.started(reply.pid);
      if (
        reply.kind === 'output' ||
        reply.kind === 'gone' ||
        (reply.kind === 'ended' && reply.outputBytes > 0)
      )
        spool.expect(attempt);
      if (reply.kind === 'output') return listener.output();
      if (reply.kind === 'gone') return void tree.lost();
      tree.ended(reply);
      keepers.give(keeper);
    });
  }
}
