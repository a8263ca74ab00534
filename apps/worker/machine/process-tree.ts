import type { JournalEntry, ProcessEnd, ProcessListener, Stop, TaskProcess, Terms } from '../core/index.js';
import type { AttemptCgroups } from './attempt-cgroups.js';
import type { FileJournal } from './file-journal.js';
import type { Memo, StopCause } from './journal-format.js';
import type { Keeper, KeeperListener, Survivor } from './keeper/keeper.js';
import type { KeeperPool } from './keeper/pool.js';
import type { KeeperResult } from './keeper/protocol.js';
import { LastResort } from './last-resort.js';
import { MemorySampler } from './memory/sampler.js';
import { TreeGauge } from './memory/tree-gauge.js';
import { type Invocation, processEnd, startFailure } from './process-end.js';
import {
  BOOT_ID,
  descendantsOf,
  groupLeadersAmong,
  identify,
  isAlive,
  killOrphans,
  MARKER_VARIABLE,
  markerOf,
  signalAll,
} from './processes.js';
import type { Spool } from './spool.js';
import type { TaskUser } from './task-user.js';

const DEFAULT_ORPHAN_MS = 15_000;
const NOTE_PEAK_MS = 1000;
/** A peak that has risen by less is not worth a line in the journal. */
const NOTED_RISE = 1.02;

export interface TreeContext {
  /** The folder's. */
  lock: string;
  uptimeMs(): number;
  /** How long any task goes on without a worker. By default only one without a lease has such a limit. */
  orphanMs?: number;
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
  private readonly lastResort: LastResort;
  /** It is ready, and waits for its lease to be renewed. */
  private held: TaskCommand | undefined;
  /** The worker killed it because it could not renew its lease. */
  private abandoned = false;
  private invocation: Invocation = {};
  private leaderPid: number | undefined;
  /** Where no cgroup measures it. */
  private sampler: MemorySampler | undefined;
  private peakTimer: NodeJS.Timeout | undefined;

  constructor(
    private readonly context: TreeContext,
    private readonly attempt: string,
    private readonly memoryBytes: number,
    private readonly terms: Terms,
    private readonly listener: ProcessListener,
  ) {
    this.lastResort = new LastResort(
      {
        uptimeMs: context.uptimeMs,
        isReachable: () => this.keeper?.isReachable ?? false,
        signal: (signal, cause) => this.signalDirectly(signal, cause),
      },
      terms,
    );
  }

  start(task: TaskCommand): void {
    try {
      this.handOver(task);
    } catch (error) {
      this.failToStart((error as Error).message);
    }
  }

  /** It never got as far as a keeper. */
  failToStart(message: string): void {
    this.endUnstarted(startFailure(message));
  }

  /** Takes over from an earlier worker. */
  adopt(entry: JournalEntry, survivor: Survivor | undefined): void {
    const { journal, keepers, cgroups, uptimeMs } = this.context;
    const listener = this.keeperListener();
    if (!survivor) return listener.gone();
    const note = journal.noteOf(this.attempt);
    const launched = note.launched ?? {
      atMs: entry.startedAtMs,
      uptimeMs: uptimeMs() - Math.max(0, Date.now() - entry.startedAtMs),
    };
    if (!note.launched) journal.note(this.attempt, { launched });
    this.keeper = keepers.adopt(survivor, listener);
    this.lastResort.watch(launched.uptimeMs);
    if (survivor.talks) this.repeatStop();
    else if (entry.leaseMs !== undefined) this.abandon();
    else if (note.stopping) this.stop({ termAtMs: uptimeMs(), killAtMs: uptimeMs() + entry.graceMs });
    this.started(cgroups?.adopt(this.attempt, this.memoryBytes) ?? false);
    this.listener.output();
  }

  renew(leaseEndsAtMs: number): void {
    if (this.state === 'ended') return;
    this.lastResort.renew(leaseEndsAtMs);
    if (this.keeper?.isReachable) this.keeper.renew(leaseEndsAtMs);
    else if (this.keeper && this.terms.leaseMs !== undefined) this.abandon();
    else this.retryHeld();
  }

  stop(stop: Stop): void {
    if (this.state === 'ended') return;
    this.lastResort.bringForward(stop);
    this.repeatStop();
    this.retryHeld();
  }

  /** Throws if there is no cgroup or keeper to be had. */
  private handOver(task: TaskCommand): void {
    const { attempt, terms, lastResort } = this;
    const { journal, keepers, spool, cgroups, lock, orphanMs } = this.context;
    const { command, cwd, user, env } = task;
    const { timeoutMs, graceMs, leaseMs } = terms;
    const leaseEndsAtMs = leaseMs === undefined ? undefined : lastResort.leaseEndsAtMs;
    const launched = { atMs: Date.now(), uptimeMs: this.context.uptimeMs() };
    if (launched.uptimeMs >= lastResort.stop.termAtMs) return this.endUnstarted({ reason: 'STOPPED' });
    this.held = launched.uptimeMs >= (leaseEndsAtMs ?? Infinity) ? task : undefined;
    if (this.held) return;
    const cgroup = cgroups?.create(attempt, this.memoryBytes);
    this.keeper = keepers.take();
    this.invocation = { program: command[0], cwd };
    journal.note(attempt, { keeper: this.keeper.identity, launched });
    const { memoryBytes } = this;
    const entry = { attempt, memoryBytes, graceMs, timeoutMs, leaseMs, startedAtMs: launched.atMs };
    const memo: Memo = { entry, launched };
    this.keeper.run(
      {
        ...{
          attempt,
          spoolPrefix: spool.prefixOf(attempt),
          cgroup,
          cwd,
          command,
          memo: JSON.stringify(memo),
        },
        ...(user && { uid: user.uid, groups: [user.gid, ...user.groups] }),
        ...{ timeoutMs, graceMs, leaseEndsAtMs },
        orphanMs: orphanMs ?? (leaseMs === undefined ? DEFAULT_ORPHAN_MS : undefined),
      },
      { ...env, [MARKER_VARIABLE]: markerOf(lock, attempt) },
      this.keeperListener(task),
    );
    this.repeatStop();
    lastResort.watch(launched.uptimeMs);
  }

  /** The listener must not hear of it within the caller's own call. */
  private retryHeld(): void {
    if (this.held) setImmediate(() => this.held && this.start(this.held));
  }

  private repeatStop(): void {
    const { stop } = this.lastResort;
    if (stop.killAtMs !== Infinity) this.keeper?.stop(stop);
  }

  private keeperListener(task?: TaskCommand): KeeperListener {
    const { keepers, spool } = this.context;
    return {
      started: (leaderPid) => {
        this.leaderPid = leaderPid;
        if (this.state === 'starting') this.started(!!this.context.cgroups);
      },
      enforced: (enforced) => {
        this.lastResort.heard(enforced);
        this.noteStopping(enforced.stoppedFor);
      },
      output: () => {
        spool.expect(this.attempt);
        this.listener.output();
      },
      ended: (result) => {
        const { keeper } = this;
        if (result.kind === 'ended' && result.outputBytes > 0) spool.expect(this.attempt);
        if (task && result.kind === 'failed' && result.step === 'lease') return this.takeBack(task);
        this.ended(result);
        if (keeper) keepers.give(keeper);
      },
      gone: () => void this.endWithoutKeeper(),
    };
  }

  /** Its lease lapsed on the way to the keeper. */
  private takeBack(task: TaskCommand): void {
    void this.keeper?.retire();
    this.keeper = undefined;
    this.lastResort.close();
    this.held = task;
    this.retryHeld();
  }

  private started(isMeasuredByCgroup: boolean): void {
    this.state = 'running';
    if (!isMeasuredByCgroup)
      this.sampler = new MemorySampler(new TreeGauge(() => this.members()), this.memoryBytes, () =>
        this.killForMemory(),
      );
    this.peakTimer = setInterval(() => this.notePeak(), NOTE_PEAK_MS).unref();
    this.listener.started(this.context.journal.noteOf(this.attempt).launched?.atMs);
  }

  private endUnstarted(end: ProcessEnd): void {
    this.close();
    this.context.cgroups?.finish(this.attempt);
    // `Machine.start` may not have returned yet.
    queueMicrotask(() => this.listener.ended(end));
  }

  private ended(result: KeeperResult | undefined, storedAtMs?: number): void {
    const { cgroups, journal } = this.context;
    const { oomBytes, peakBytes: notedBytes = 0, stopping, launched } = journal.noteOf(this.attempt);
    const sampled = { oomKilled: oomBytes !== undefined, peakBytes: oomBytes ?? this.sampler?.peakBytes };
    this.close();
    const usage = cgroups?.finish(this.attempt);
    const peakBytes = Math.max(usage?.peakBytes ?? 0, sampled.peakBytes ?? 0, notedBytes) || undefined;
    const oomKilled = sampled.oomKilled || !!usage?.oomKilled;
    const end = processEnd(result, { ...usage, oomKilled, peakBytes }, this.invocation);
    if (end.reason === 'START_FAILED') return this.listener.ended(end);
    const told = result?.kind === 'ended' ? result : undefined;
    // The worker's own kills reach the keeper as stops.
    const stoppedFor = stopping ?? (sampled.oomKilled || this.abandoned ? undefined : told?.stoppedFor);
    if (this.abandoned) end.message = 'its keeper could not be reached to renew its lease';
    this.listener.ended({
      ...end,
      reason: stoppedFor ?? (this.abandoned ? 'LOST' : end.reason),
      startedAtMs: launched?.atMs,
      ranMs: told?.ranMs ?? this.estimateRanMs(storedAtMs),
      pausedMs: told?.pausedMs || undefined,
    });
  }

  /** For a keeper that did not live to tell, or one of release 0.1.0, whose result has only its file's time. */
  private estimateRanMs(storedAtMs: number | undefined): number | undefined {
    const { journal, uptimeMs } = this.context;
    const { launched, keeper } = journal.noteOf(this.attempt);
    if (launched && (this.keeper || storedAtMs === undefined))
      return (keeper?.boot ?? BOOT_ID) === BOOT_ID ? Math.max(0, uptimeMs() - launched.uptimeMs) : undefined;
    const startedAtMs = journal.entryOf(this.attempt)?.startedAtMs;
    return storedAtMs && startedAtMs && Math.max(0, storedAtMs - startedAtMs);
  }

  /** With the result that the keeper left in the spool, or else as lost, once nothing of it is running. */
  private async endWithoutKeeper(): Promise<void> {
    const { cgroups, journal, spool, lock } = this.context;
    spool.expect(this.attempt);
    const stored = spool.resultOf(this.attempt);
    if (stored) return this.ended(stored.result, stored.atMs);
    this.close();
    cgroups?.kill(this.attempt);
    const { keeper, leader, groupLeaders = [] } = journal.noteOf(this.attempt);
    // Release 0.1.0 marked tasks with the journal's id.
    const markers = [lock, ...(keeper ? [journal.id] : [])].map((owner) => markerOf(owner, this.attempt));
    await killOrphans(markers, leader ? [leader, ...groupLeaders] : groupLeaders);
    this.ended(undefined);
  }

  private members(): number[] {
    const keeper = this.keeper?.identity;
    // Without /proc, the leader's process group is all that can be found.
    if (!keeper) return this.leaderPid === undefined ? [] : [-this.leaderPid];
    const members = isAlive(keeper) ? descendantsOf([keeper.pid]) : [];
    this.noteLeaders(members);
    return members;
  }

  /** Should the keeper be killed, these find even the processes that have cleared their environment. */
  private noteLeaders(members: number[]): void {
    const { journal } = this.context;
    const { leader, groupLeaders: noted = [] } = journal.noteOf(this.attempt);
    if (!leader && this.leaderPid !== undefined && members.includes(this.leaderPid))
      journal.note(this.attempt, { leader: identify(this.leaderPid) });
    const groupLeaders = groupLeadersAmong(members.filter((pid) => pid !== this.leaderPid));
    if (groupLeaders.some(({ pid }) => !noted.some((each) => each.pid === pid)))
      journal.note(this.attempt, { groupLeaders });
  }

  /** For the next worker, whose samples start afresh. */
  private notePeak(): void {
    const { journal, cgroups } = this.context;
    const peakBytes = this.sampler?.peakBytes ?? cgroups?.peakBytesOf(this.attempt) ?? 0;
    if (peakBytes > (journal.noteOf(this.attempt).peakBytes ?? 0) * NOTED_RISE)
      journal.note(this.attempt, { peakBytes });
  }

  private noteStopping(stopping: StopCause | undefined): void {
    const { journal } = this.context;
    const note = journal.noteOf(this.attempt);
    if (stopping && !note.stopping && note.oomBytes === undefined && !this.abandoned)
      journal.note(this.attempt, { stopping });
  }

  private signalDirectly(signal: NodeJS.Signals, cause?: StopCause): void {
    const members = this.members();
    if (members.length > 0) this.noteStopping(cause);
    // Or else the keeper kills the rest as soon as the leader exits, with no grace period.
    if (signal === 'SIGTERM' && members.length > 0) this.keeper?.signal('SIGUSR1');
    if (signal === 'SIGKILL') this.context.cgroups?.kill(this.attempt);
    // Parents stop first, and go on or die last, as under a keeper. One that ran meanwhile would see its children die.
    if (signal === 'SIGKILL') signalAll(members, 'SIGSTOP');
    signalAll(signal === 'SIGCONT' || signal === 'SIGKILL' ? members.reverse() : members, signal);
    this.keeper?.signal('SIGCONT');
  }

  private killNow(): void {
    const nowMs = this.context.uptimeMs();
    this.stop({ termAtMs: nowMs, killAtMs: nowMs });
  }

  private killForMemory(): void {
    this.context.journal.note(this.attempt, { oomBytes: this.sampler?.peakBytes });
    this.killNow();
  }

  private abandon(): void {
    // A keeper that has only just finished cannot be reached either.
    if (this.members().length === 0) return;
    this.abandoned = true;
    this.killNow();
  }

  private close(): void {
    this.state = 'ended';
    this.held = undefined;
    this.sampler?.stop();
    clearInterval(this.peakTimer);
    this.lastResort.close();
  }
}
