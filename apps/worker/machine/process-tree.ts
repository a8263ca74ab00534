import type { ProcessListener, TaskProcess } from '../core/index.js';
import type { AttemptCgroups } from './attempt-cgroups.js';
import type { FileJournal } from './file-journal.js';
import type { Keeper, KeeperListener } from './keeper/keeper.js';
import type { KeeperPool } from './keeper/pool.js';
import type { KeeperResult, StopSignal } from './keeper/protocol.js';
import { MemoryWatch } from './memory-watch.js';
import { type Invocation, processEnd, startFailure } from './process-end.js';
import { descendantsOf, identify, isAlive, killOrphans, MARKER_VARIABLE, signalAll } from './processes.js';
import type { Spool } from './spool.js';
import type { TaskUser } from './task-user.js';

const KILL_AGAIN_MS = 100;

export interface TreeContext {
  journal: FileJournal;
  keepers: KeeperPool;
  spool: Spool;
  cgroups?: AttemptCgroups;
}

export interface TaskCommand {
  command: string[];
  cwd: string;
  user: TaskUser | undefined;
  env: Record<string, string>;
}

/** The processes of one attempt: all that descend from its keeper. */
export class ProcessTree implements TaskProcess {
  private state: 'starting' | 'running' | 'ended' = 'starting';
  private keeper: Keeper | undefined;
  /** The strongest signal that was asked for. */
  private wanted: StopSignal | undefined;
  private invocation: Invocation = {};
  /** When it was handed to its keeper. */
  private launchedAtMs: number | undefined;
  private leaderPid: number | undefined;
  private watch: MemoryWatch | undefined;
  private killTimer: NodeJS.Timeout | undefined;

  constructor(
    private readonly context: TreeContext,
    private readonly attempt: string,
    private readonly memoryBytes: number,
    private readonly listener: ProcessListener,
  ) {}

  /** Throws if it cannot be handed to a keeper. */
  start({ command, cwd, user, env }: TaskCommand): void {
    const { attempt } = this;
    const { journal, keepers, spool, cgroups } = this.context;
    if (this.wanted) throw new Error('it was stopped before it started');
    const cgroup = cgroups?.create(attempt, this.memoryBytes);
    this.keeper = keepers.take();
    this.invocation = { program: command[0], cwd };
    this.launchedAtMs = Date.now();
    journal.note(attempt, { keeper: this.keeper.identity });
    const identity = user && { uid: user.uid, groups: [user.gid, ...user.groups] };
    this.keeper.run(
      { attempt, spoolPrefix: spool.prefixOf(attempt), cgroup, cwd, command, ...identity },
      { ...env, [MARKER_VARIABLE]: this.marker() },
      this.keeperListener(),
    );
  }

  /** It never got as far as a keeper. */
  failToStart(message: string): void {
    this.close();
    this.context.cgroups?.finish(this.attempt);
    this.listener.ended(startFailure(message));
  }

  /** Takes over from an earlier worker. */
  adopt(): void {
    const { keeper } = this.context.journal.noteOf(this.attempt);
    const listener = this.keeperListener();
    if (!keeper || !isAlive(keeper)) return listener.gone();
    this.keeper = this.context.keepers.adopt(keeper, this.attempt, listener);
    if (this.wanted) this.signal(this.wanted);
    this.started();
    this.listener.output();
  }

  signal(signal: StopSignal): boolean {
    if (this.state === 'ended') return false;
    if (this.wanted !== 'SIGKILL') this.wanted = signal;
    if (!this.keeper) return true;
    const mayBeRunning = this.state === 'starting' || this.members().length > 0;
    if (!this.keeper.signal(this.wanted)) this.signalDirectly(this.wanted);
    if (this.wanted === 'SIGKILL') {
      this.context.cgroups?.kill(this.attempt);
      // The keeper may be stuck, and a process may fork between the listing and the signal.
      this.killTimer ??= setInterval(() => this.signalDirectly('SIGKILL'), KILL_AGAIN_MS);
    }
    return mayBeRunning;
  }

  private keeperListener(): KeeperListener {
    const { keepers, spool } = this.context;
    return {
      started: (leaderPid) => {
        this.leaderPid = leaderPid;
        if (this.state === 'starting') this.started();
      },
      output: () => {
        spool.expect(this.attempt);
        this.listener.output();
      },
      ended: (result) => {
        if (result.kind === 'ended' && result.outputBytes > 0) spool.expect(this.attempt);
        this.ended(result);
        if (this.keeper) keepers.give(this.keeper);
      },
      gone: () => void this.endWithoutKeeper(),
    };
  }

  private started(): void {
    this.state = 'running';
    if (!this.context.cgroups)
      this.watch = new MemoryWatch(
        () => this.members(),
        this.memoryBytes,
        () => this.killForMemory(),
      );
    this.listener.started(this.launchedAtMs);
  }

  private ended(result: KeeperResult | undefined, endedAtMs?: number): void {
    const { cgroups, journal } = this.context;
    const { oomBytes } = journal.noteOf(this.attempt);
    const sampled = { oomKilled: oomBytes !== undefined, peakBytes: oomBytes ?? this.watch?.peakBytes };
    this.close();
    const usage = cgroups?.finish(this.attempt) ?? sampled;
    const end = processEnd(result, usage, this.invocation);
    this.listener.ended(
      end.reason === 'START_FAILED' ? end : { ...end, startedAtMs: this.launchedAtMs, endedAtMs },
    );
  }

  /** With the result that the keeper left in the spool, or else as lost, once nothing of it is running. */
  private async endWithoutKeeper(): Promise<void> {
    const { cgroups, journal, spool } = this.context;
    spool.expect(this.attempt);
    const stored = spool.resultOf(this.attempt);
    if (stored) return this.ended(stored.result, stored.atMs);
    this.close();
    cgroups?.kill(this.attempt);
    await killOrphans(this.marker(), journal.noteOf(this.attempt).leader);
    this.ended(undefined);
  }

  private marker(): string {
    return `${this.context.journal.id}.${this.attempt}`;
  }

  private members(): number[] {
    const { journal } = this.context;
    const { keeper, leader } = journal.noteOf(this.attempt);
    // Without /proc, the leader's process group is all that can be found.
    if (!keeper) return this.leaderPid === undefined ? [] : [-this.leaderPid];
    const members = isAlive(keeper) ? descendantsOf([keeper.pid]) : [];
    // Should the keeper be killed too, this finds even a task that has cleared its environment.
    if (!leader && this.leaderPid !== undefined && members.includes(this.leaderPid))
      journal.note(this.attempt, { leader: identify(this.leaderPid) });
    return members;
  }

  private signalDirectly(signal: StopSignal): void {
    const members = this.members();
    const { keeper } = this.context.journal.noteOf(this.attempt);
    // Or else the keeper kills the rest as soon as the leader exits, with no grace period.
    if (signal === 'SIGTERM' && keeper && members.length > 0) signalAll([keeper.pid], 'SIGUSR1');
    signalAll(members, signal);
  }

  private killForMemory(): void {
    this.context.journal.note(this.attempt, { oomBytes: this.watch?.peakBytes });
    this.signal('SIGKILL');
  }

  private close(): void {
    this.state = 'ended';
    this.watch?.stop();
    clearInterval(this.killTimer);
  }
}
