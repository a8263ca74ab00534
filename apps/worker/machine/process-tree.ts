import { setMaxListeners } from 'node:events';
import type { Duplex } from 'node:stream';
import type { Reading } from '#contracts';
import type { AssignedSignal } from '#contracts';
import type {
  JournalEntry,
  Launch,
  ProcessEnd,
  ProcessListener,
  Stop,
  TaskProcess,
  Terms,
} from '../core/index.js';
import type { AttemptCgroups } from './attempt-cgroups.js';
import type { ContainerRequest } from './container/plan.js';
import type { FileJournal } from './file-journal.js';
import type { Memo, StopCause } from './journal-format.js';
import { InputDemand } from './keeper/input-demand.js';
import { numberOf, type Keeper, type KeeperListener, type Survivor } from './keeper/keeper.js';
import type { KeeperPool } from './keeper/pool.js';
import type { KeeperResult, RelayKind } from './keeper/protocol.js';
import { LastResort } from './last-resort.js';
import type { UnreservedMemory } from './memory/unreserved-memory.js';
import { diedOfSigkill, type Invocation, processEnd, startFailure } from './process-end.js';
import { BOOT_ID, MARKER_VARIABLE, markerOf } from './processes.js';
import type { SandboxMount } from './sandbox/sandboxes.js';
import type { Spool } from './spool.js';
import type { TaskUser } from './task-user.js';
import { TreeMembers } from './tree-members.js';
import { TreeUsage } from './tree-usage.js';
import type { GpuSampler } from './usage/gpu-sampler.js';

const DEFAULT_ORPHAN_MS = 15_000;
/** A job's default, for a task whose reservation is not known. */
const USUAL_CPU_MILLIS = 1000;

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
  unreserved?: UnreservedMemory;
  gpuSampler?: GpuSampler;
}

export interface TaskCommand extends Pick<Launch, 'outputFiles' | 'stdin' | 'pty' | 'gpus'> {
  command: string[];
  cwd: string;
  user: TaskUser | undefined;
  sandbox?: SandboxMount[];
  container?: ContainerRequest;
  env: Record<string, string>;
  cpuMillis?: number;
  /** The free port that it was given. */
  port?: number;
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
  private readonly members: TreeMembers;
  private readonly usage: TreeUsage;
  private readonly input = new InputDemand();
  /** Few tasks need it, so it is made on first use. */
  private ending: AbortController | undefined;
  private readonly startWaiters: (() => void)[] = [];

  constructor(
    private readonly context: TreeContext,
    private readonly attempt: string,
    private readonly memoryBytes: number,
    private readonly terms: Terms,
    private readonly listener: ProcessListener,
  ) {
    this.members = new TreeMembers(context, attempt, () => this.keeper);
    this.usage = new TreeUsage(context, attempt, {
      memoryBytes,
      keeperPid: () => this.keeper?.identity?.pid,
      members: () => this.members.list(),
      kill: () => this.killNow(),
    });
    this.lastResort = new LastResort(
      {
        uptimeMs: context.uptimeMs,
        isReachable: () => this.keeper?.isReachable ?? false,
        signal: (signal, cause) => this.signalDirectly(signal, cause),
      },
      terms,
    );
  }

  /** Fires when the tree is gone. */
  get ended(): AbortSignal {
    if (!this.ending) {
      this.ending = new AbortController();
      // Each of the task's tunnels listens.
      setMaxListeners(0, this.ending.signal);
    }
    if (this.state === 'ended') this.ending.abort();
    return this.ending.signal;
  }

  get isOver(): boolean {
    return this.state === 'ended';
  }

  /** The free port that the task was given. */
  get port(): number | undefined {
    return this.context.journal.noteOf(this.attempt).port;
  }

  /** Resolves once tasks that reserved no memory have been kept out of its reservation, or it out of the others'. */
  async claimMemory(): Promise<void> {
    await this.context.unreserved?.add(this.usage);
  }

  start(task: TaskCommand): void {
    if (this.state === 'ended') return;
    try {
      this.handOver(task);
    } catch (error) {
      this.endUnstarted(startFailure((error as Error).message));
    }
  }

  /** Kills it if it runs. It ends as `START_FAILED`, with this message. */
  fail(message: string): void {
    if (this.state === 'ended') return;
    if (!this.keeper) return this.endUnstarted(startFailure(message));
    this.context.journal.note(this.attempt, { failure: message });
    this.killNow();
  }

  /** Once the keeper has room, the offset that it wants next. Nothing if the task takes no more input. */
  inputWanted(): Promise<number | undefined> {
    return this.input.next();
  }

  /** Answers `inputWanted`, with at most one packet's body. */
  writeInput(offset: number, data: Uint8Array, end: boolean): void {
    if (this.input.take()) this.keeper?.writeInput(offset, data, end);
  }

  /** A stream to a relay beside the task, once that has started. Rejects with the cause. */
  async connect(kind: RelayKind): Promise<Duplex> {
    if (this.state === 'starting') await new Promise<void>((resolve) => this.startWaiters.push(resolve));
    if (this.state === 'ended' || !this.keeper) throw new Error('the task has ended');
    if (!this.keeper.isReachable) throw new Error("the task's keeper cannot be reached");
    return this.keeper.openRelay(this.attempt, kind, this.ended);
  }

  /** Nothing unless it runs from before the reading until after it. */
  async measure(): Promise<Reading | undefined> {
    const reading = this.state === 'running' ? await this.usage.read() : undefined;
    return this.state === 'running' ? reading : undefined;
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
    if (note.failure !== undefined) this.killNow();
    if (!survivor.talks) this.input.want(undefined);
    if (survivor.talks) this.repeatStop();
    else if (entry.leaseMs !== undefined) this.abandon();
    else if (note.stopping) this.stop({ termAtMs: uptimeMs(), killAtMs: uptimeMs() + entry.graceMs });
    const reservation = { cpuMillis: note.cpuMillis ?? USUAL_CPU_MILLIS, memoryBytes: this.memoryBytes };
    this.started(cgroups?.adopt(this.attempt, reservation) ?? false);
    void this.claimMemory();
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

  retime(timeoutMs: number | undefined): void {
    if (this.state === 'ended') return;
    this.lastResort.retime(timeoutMs);
    this.keeper?.retime(timeoutMs);
  }

  /** The cluster signals only a task that has started, and so has a keeper. */
  signal(signal: AssignedSignal): void {
    if (this.state !== 'ended') this.keeper?.signalTask(signal);
  }

  /** Throws if there is no cgroup or keeper to be had. */
  private handOver(task: TaskCommand): void {
    const { attempt, terms, lastResort } = this;
    const { journal, keepers, spool, cgroups, lock, orphanMs } = this.context;
    const { command, cwd, user, env, outputFiles, stdin, pty, port, cpuMillis = USUAL_CPU_MILLIS } = task;
    const { graceMs, warning, leaseMs } = terms;
    const { timeoutMs } = lastResort;
    const leaseEndsAtMs = leaseMs === undefined ? undefined : lastResort.leaseEndsAtMs;
    const launched = { atMs: Date.now(), uptimeMs: this.context.uptimeMs() };
    if (launched.uptimeMs >= lastResort.stop.termAtMs) return this.endUnstarted({ reason: 'STOPPED' });
    this.held = launched.uptimeMs >= (leaseEndsAtMs ?? Infinity) ? task : undefined;
    if (this.held) return;
    const { memoryBytes } = this;
    const cgroup = cgroups?.create(attempt, { cpuMillis, memoryBytes });
    this.keeper = keepers.take();
    this.invocation = { program: command[0], cwd, isInImage: !!task.container };
    if (!stdin) this.input.want(undefined);
    journal.note(attempt, { keeper: this.keeper.identity, launched, port, cpuMillis, gpus: task.gpus });
    const entry = { attempt, memoryBytes, graceMs, timeoutMs, warning, leaseMs, startedAtMs: launched.atMs };
    const memo: Memo = { entry, launched, port, cpuMillis };
    this.keeper.run(
      {
        ...{ attempt, spoolPrefix: spool.prefixOf(attempt), memo: JSON.stringify(memo) },
        ...{ cgroup, cwd, command, unreserved: memoryBytes === 0 ? 1 : undefined },
        sandbox: task.sandbox?.flatMap(({ source = '', target }) => [source, target]),
        ...task.container,
        ...(user && { uid: user.uid, groups: [user.gid, ...user.groups] }),
        ...(outputFiles && { stdoutFile: outputFiles.stdout, stderrFile: outputFiles.stderr }),
        ...{ stdin: stdin ? 1 : undefined, pty: pty && [pty.columns, pty.rows] },
        ...{ timeoutMs, graceMs, leaseEndsAtMs },
        ...(warning && {
          warningSignal: numberOf(warning.signal),
          warningMs: warning.beforeMs,
          warningTo: warning.to,
        }),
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
        this.members.leaderPid = leaderPid;
        if (this.state === 'starting') this.started(!!this.context.cgroups?.controllers.has('memory'));
      },
      enforced: (enforced) => {
        this.lastResort.heard(enforced);
        this.noteStopping(enforced.stoppedFor);
      },
      output: () => {
        spool.expect(this.attempt);
        this.listener.output();
      },
      inputWanted: (offset) => this.input.want(offset),
      ended: (result) => {
        const { keeper } = this;
        if (result.kind === 'ended' && result.outputBytes > 0) spool.expect(this.attempt);
        if (task && result.kind === 'failed' && result.step === 'lease') return this.takeBack(task);
        this.finish(result);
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
    this.usage.watch(isMeasuredByCgroup);
    for (const resolve of this.startWaiters.splice(0)) resolve();
    this.listener.started(this.context.journal.noteOf(this.attempt).launched?.atMs);
  }

  private endUnstarted(end: ProcessEnd): void {
    this.close();
    this.context.cgroups?.finish(this.attempt);
    this.context.unreserved?.remove(this.usage);
    // `Machine.start` may not have returned yet.
    queueMicrotask(() => this.listener.ended(end));
  }

  private finish(result: KeeperResult | undefined, storedAtMs?: number): void {
    const { stopping, launched, failure } = this.context.journal.noteOf(this.attempt);
    const told = result?.kind === 'ended' ? result : undefined;
    // The worker's own kills reach the keeper as stops.
    const stoppedFor = stopping ?? (this.wasKilledByWorker() ? undefined : told?.stoppedFor);
    this.close();
    const intervention = { stoppedFor, abandoned: this.abandoned, failure };
    const usage = { ...this.usage.finish(diedOfSigkill(result)), reservedBytes: this.memoryBytes };
    const end = processEnd(result, usage, this.invocation, intervention);
    void this.usage.release(end.reason === 'OOM').then(() => this.context.unreserved?.remove(this.usage));
    if (result?.kind === 'failed') return this.listener.ended(end);
    const ranMs = told?.ranMs ?? this.estimateRanMs(storedAtMs);
    this.listener.ended({ ...end, ...this.usage.gpuMeasurements(), startedAtMs: launched?.atMs, ranMs });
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
    const { spool } = this.context;
    spool.expect(this.attempt);
    const stored = spool.resultOf(this.attempt);
    if (stored) return this.finish(stored.result, stored.atMs);
    this.close();
    await this.members.killOrphans();
    this.finish(undefined);
  }

  private wasKilledByWorker(): boolean {
    const { oomBytes, failure } = this.context.journal.noteOf(this.attempt);
    return this.abandoned || oomBytes !== undefined || failure !== undefined;
  }

  private noteStopping(stopping: StopCause | undefined): void {
    const { journal } = this.context;
    if (stopping && !journal.noteOf(this.attempt).stopping && !this.wasKilledByWorker())
      journal.note(this.attempt, { stopping });
  }

  private signalDirectly(signal: NodeJS.Signals, cause?: StopCause): void {
    if (this.members.list().length > 0) this.noteStopping(cause);
    this.members.signal(signal);
  }

  private killNow(): void {
    const nowMs = this.context.uptimeMs();
    this.stop({ termAtMs: nowMs, killAtMs: nowMs });
  }

  private abandon(): void {
    // A keeper that has only just finished cannot be reached either.
    if (this.members.list().length === 0) return;
    this.abandoned = true;
    this.killNow();
  }

  private close(): void {
    this.state = 'ended';
    this.held = undefined;
    this.usage.stop();
    this.lastResort.close();
    this.input.want(undefined);
    for (const resolve of this.startWaiters.splice(0)) resolve();
    this.ending?.abort();
  }
}
