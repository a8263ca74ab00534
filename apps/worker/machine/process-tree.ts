import type { ProcessListener, TaskProcess } from '../core/index.js';
import type { AttemptCgroups } from './attempt-cgroups.js';
import type { FileJournal } from './file-journal.js';
import type { KeeperResult } from './keeper/keeper.js';
import { MemoryWatch } from './memory-watch.js';
import { type Intent, processEnd, startFailure } from './process-end.js';
import { descendantsOf, identify, isAlive, signalAll } from './processes.js';
import { killStrays } from './strays.js';

const KILL_AGAIN_MS = 100;

export interface TreeContext {
  journal: FileJournal;
  cgroups?: AttemptCgroups;
}

/** The processes of one attempt: all that descend from its keeper. */
export class ProcessTree implements TaskProcess {
  readonly marker: string;
  /** The signal that was last asked for. */
  wanted: 'SIGTERM' | 'SIGKILL' | undefined;
  intent: Intent = {};
  /** When it was handed to its keeper. */
  launchedAtMs: number | undefined;
  private state: 'starting' | 'running' | 'ended' = 'starting';
  private leaderPid: number | undefined;
  private watch: MemoryWatch | undefined;
  private killTimer: NodeJS.Timeout | undefined;

  constructor(
    private readonly context: TreeContext,
    readonly attempt: string,
    private readonly memoryBytes: number,
    private readonly listener: ProcessListener,
  ) {
    this.marker = `${context.journal.id}.${attempt}`;
  }

  signal(signal: 'SIGTERM' | 'SIGKILL'): boolean {
    if (this.state === 'ended') return false;
    if (this.wanted !== 'SIGKILL') this.wanted = signal;
    if (this.state === 'running') return this.deliver();
    // Until exec a process has the keeper's signal handlers, so SIGTERM waits for the start.
    if (signal === 'SIGKILL') this.deliver();
    return true;
  }

  started(leaderPid?: number): void {
    this.state = 'running';
    this.leaderPid = leaderPid;
    if (!this.context.cgroups)
      this.watch = new MemoryWatch(
        () => this.members(),
        this.memoryBytes,
        () => this.exceeded(),
      );
    if (this.wanted) this.deliver();
    this.listener.started(this.launchedAtMs);
  }

  ended(result: KeeperResult | undefined, endedAtMs?: number): void {
    const { cgroups, journal } = this.context;
    const { oomBytes } = journal.noteOf(this.attempt);
    const sampled = { oomKilled: oomBytes !== undefined, peakBytes: oomBytes ?? this.watch?.peakBytes };
    this.close();
    const usage = cgroups?.finish(this.attempt) ?? sampled;
    const end = processEnd(result, usage, this.intent);
    this.listener.ended(
      end.reason === 'START_FAILED' ? end : { ...end, startedAtMs: this.launchedAtMs, endedAtMs },
    );
  }

  /** It never got as far as a keeper. */
  failed(message: string): void {
    this.close();
    this.context.cgroups?.finish(this.attempt);
    this.listener.ended(startFailure(message));
  }

  /** The keeper is gone, and left no result. */
  async lost(): Promise<void> {
    const { cgroups, journal } = this.context;
    this.close();
    cgroups?.kill(this.attempt);
    await killStrays(this.marker, journal.noteOf(this.attempt).leader);
    this.ended(undefined);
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

  /** Whether any process was there to be signalled. */
  private deliver(): boolean {
    const members = this.members();
    if (this.wanted === 'SIGKILL') {
      this.context.cgroups?.kill(this.attempt);
      // A process may fork between the listing and the signal.
      this.killTimer ??= setInterval(() => this.deliver(), KILL_AGAIN_MS);
    } else {
      const { keeper } = this.context.journal.noteOf(this.attempt);
      if (keeper && members.length > 0) signalAll([keeper.pid], 'SIGUSR1');
    }
    signalAll(members, this.wanted ?? 'SIGTERM');
    return members.length > 0;
  }

  private exceeded(): void {
    this.context.journal.note(this.attempt, { oomBytes: this.watch?.peakBytes });
    this.signal('SIGKILL');
  }

  private close(): void {
    this.state = 'ended';
    this.watch?.stop();
    clearInterval(this.killTimer);
  }
}
