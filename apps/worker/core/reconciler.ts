import type { Assignment, AttemptReport } from '#contracts';
import { type Decline, declineOf } from '#domain/admission';
import { Attempt, type AttemptContext, isAskedBack } from './attempt.js';
import { TagResolver } from './image-preparation.js';
import { TaskQueues } from './task-queues.js';

/** A ledger restored from a backup can list an attempt that this worker has run and forgotten. */
const REMEMBERED = 1024;
/** A release lets new work in while the old is still on disk, so without a bound a slow upload would fill the disk. */
const MOST_RELEASED = 16;

/** Brings what the worker holds in line with its desired state. */
export class Reconciler {
  shuttingDown = false;
  private readonly known = new Map<string, Attempt>();
  /** Admitted and not queued, running, or uploading and not released. */
  private readonly held = new Set<Attempt>();
  /** Those of them that wait their turn to be released. */
  private readonly releasable = new Set<Attempt>();
  /** Uploading, and holding nothing. */
  private readonly released = new Set<Attempt>();
  /** No longer desired, and being killed. */
  private readonly dying = new Set<Attempt>();
  private readonly forgotten = new Set<string>();
  /** Desired attempts that an incomplete journal may have missed, until their assignments have come. */
  private mayHaveRun: Set<string> | undefined;
  private readonly context: AttemptContext;
  private readonly queues: TaskQueues;
  /** No queue moves meanwhile, since the rest of the message may recall it. */
  private isChanging = false;

  constructor(
    shared: Pick<AttemptContext, 'ports' | 'uploader' | 'leases' | 'delivering'> & {
      /** Without hurry, the worker has work to go on with. */
      report(report: AttemptReport, hurry: boolean): void;
    },
    private readonly changed: (holdingChanged: boolean) => void,
  ) {
    this.queues = new TaskQueues(shared.ports, {
      all: () => this.known.values(),
      start: (attempt) => this.startQueued(attempt),
    });
    this.context = {
      ...shared,
      report: (report) => shared.report(report, !this.goesOnAfter(report)),
      awaitsTurn: (attempt) => this.queues.has(attempt),
      resolver: new TagResolver(shared.ports.machine),
      devicesBusy: () => this.dying.size > 0,
      runsOtherProject: (project) => this.runsOtherProject(project),
      holding: () => this.holding,
      progressed: (attempt) => this.progressed(attempt),
      uploadsSlowly: (attempt) => {
        this.releasable.add(attempt);
        this.releaseMore();
      },
    };
  }

  get holding(): number {
    return this.held.size;
  }

  get anyDying(): boolean {
    return this.dying.size > 0;
  }

  get anyRunning(): boolean {
    return this.all().some(({ state }) => state === 'running');
  }

  get anyUploading(): boolean {
    return this.all().some(({ state }) => state === 'uploading');
  }

  get shortestLeaseMs(): number {
    let shortestMs = Infinity;
    for (const { isActive, leaseMs = Infinity } of this.held)
      if (isActive) shortestMs = Math.min(shortestMs, leaseMs);
    return shortestMs;
  }

  all(): Attempt[] {
    return [...this.known.values()];
  }

  get(id: string): Attempt | undefined {
    return this.known.get(id);
  }

  /** From now on it takes no work. */
  shutDown(): void {
    this.shuttingDown = true;
    this.queues.giveBack();
  }

  stop(): void {
    this.queues.stop();
    for (const attempt of this.known.values()) attempt.stopTransfers();
  }

  recover(): void {
    for (const entry of this.context.ports.journal.entries()) this.hold(entry.attempt).recover(entry);
  }

  /**
   * The whole desired state, of which the assignments of `later` follow. The node was confirmed at `confirmedAtMs`.
   * Removals go first, so that a paused attempt which the ledger has given up never runs again.
   */
  replace(desired: Assignment[], later: string[], confirmedAtMs: number): void {
    const listed = new Set([...desired.map(({ attempt }) => attempt), ...later]);
    this.isChanging = true;
    for (const id of [...this.known.keys()]) if (!listed.has(id)) this.remove(id);
    if (this.context.ports.journal.incomplete)
      this.mayHaveRun = new Set([...(this.mayHaveRun ?? listed)].filter((id) => listed.has(id)));
    this.context.leases.confirm(confirmedAtMs);
    for (const assignment of desired) this.put(assignment);
    this.endChange();
    this.confirm(confirmedAtMs);
  }

  /** Renews the leases of all that is still desired. */
  confirm(atMs: number): void {
    this.context.leases.confirm(atMs);
    for (const attempt of [...this.held]) if (!this.dying.has(attempt)) attempt.renew();
  }

  change(put: Assignment[], remove: string[]): void {
    this.isChanging = true;
    for (const id of remove) this.remove(id);
    for (const assignment of put) this.put(assignment);
    this.endChange();
  }

  private endChange(): void {
    this.isChanging = false;
    this.completeJournal();
    this.queues.advance();
  }

  private put(assignment: Assignment): void {
    const { attempt: id, phase, resources, queue, queuedAhead } = assignment;
    const mayHaveRun = this.mayHaveRun?.delete(id);
    const known = this.known.get(id);
    if (known) {
      const wasUnlisted = known.project === undefined;
      this.stopDying(known);
      known.update(assignment);
      if (wasUnlisted && this.isExclusive) this.startWaiting();
      return;
    }
    if (this.forgotten.has(id) || (mayHaveRun && phase !== 'admit')) return this.hold(id).endAsLost();
    if (isAskedBack(assignment) || (queuedAhead && this.shuttingDown)) return this.add(id).giveBack();
    if (phase === 'stop') return this.add(id).end('STOPPED');
    if (queuedAhead && queue !== undefined) {
      const queued = this.add(id);
      this.queues.add(queued, queue);
      return queued.admit(assignment);
    }
    const decline = this.declineOf(resources.memoryBytes, this.context.ports.settings.offer.maxTasks);
    if (decline) return this.add(id).finish({ kind: 'declined', attempt: id, ...decline });
    const attempt = this.hold(id);
    attempt.admit(assignment);
    if (this.held.has(attempt)) this.changed(true);
  }

  private declineOf(memoryBytes: number, maxTasks: number): Decline | undefined {
    const { settings, machine } = this.context.ports;
    const admitsWhenIdle = settings.offer.admitsWhenIdle && memoryBytes > 0 && !machine.hasFilesInMemory?.();
    const load = { shuttingDown: this.shuttingDown, holding: this.holding, maxTasks, admitsWhenIdle };
    return declineOf(load, memoryBytes, () => machine.makeRoom?.(memoryBytes) ?? machine.freeBytes());
  }

  /** It takes the task slot of the one before it, but that one's memory may not have come free. */
  private startQueued(attempt: Attempt): boolean {
    if (this.declineOf(attempt.memoryBytes, Infinity)) return false;
    this.queues.delete(attempt);
    this.held.add(attempt);
    attempt.startIfReady();
    return true;
  }

  private goesOnAfter(report: AttemptReport): boolean {
    const attempt = report.kind === 'ended' && this.known.get(report.attempt);
    return !!attempt && attempt.hasSucceeded && this.queues.goesOnAfter(attempt);
  }

  /** After a failure the cluster decides what runs next: the job may have reached its limit, or the node be broken. */
  private passRoomOn(attempt: Attempt): void {
    const { queue, latest } = attempt;
    if (queue === undefined) return;
    const hasFailed = !attempt.hasSucceeded && latest?.kind !== 'returned';
    if (hasFailed) this.queues.giveBack([queue]);
    else if (!this.isChanging) this.queues.advance([queue]);
  }

  /** The ledger has the attempt's end, or has given it up. */
  remove(id: string): void {
    this.mayHaveRun?.delete(id);
    const attempt = this.known.get(id);
    if (attempt?.state === 'running') {
      this.dying.add(attempt);
      attempt.loseRoom();
      attempt.stop(0);
    } else if (attempt) this.forget(attempt);
  }

  private completeJournal(): void {
    if (this.mayHaveRun?.size !== 0) return;
    this.mayHaveRun = undefined;
    this.context.ports.journal.markComplete();
  }

  private add(id: string): Attempt {
    const attempt = new Attempt(this.context, id);
    this.known.set(id, attempt);
    return attempt;
  }

  private hold(id: string): Attempt {
    const attempt = this.add(id);
    this.held.add(attempt);
    return attempt;
  }

  private get isExclusive(): boolean {
    return this.context.ports.settings.offer.isolation === 'exclusive';
  }

  /** The ledger keeps to one project at a time too, but not beside what it has given up or forgotten. */
  private runsOtherProject(project: string): boolean {
    if (!this.isExclusive) return false;
    for (const other of this.held) if (other.state === 'running' && other.project !== project) return true;
    return false;
  }

  private startWaiting(): void {
    for (const waiting of [...this.held]) waiting.startIfReady();
  }

  private progressed(attempt: Attempt): void {
    if (this.dying.has(attempt)) return this.forget(attempt);
    this.queues.delete(attempt);
    this.passRoomOn(attempt);
    if (attempt.state === 'uploading' && this.isExclusive) this.startWaiting();
    if (attempt.state !== 'finished') return this.changed(false);
    const wasHeld = this.letGo(attempt);
    this.changed(wasHeld && attempt.latest?.kind !== 'declined');
  }

  /** Whether it was held. */
  private letGo(attempt: Attempt): boolean {
    this.releasable.delete(attempt);
    if (this.released.delete(attempt)) this.releaseMore();
    return this.held.delete(attempt);
  }

  private releaseMore(): void {
    for (const attempt of this.releasable) {
      if (this.released.size >= MOST_RELEASED) return;
      this.releasable.delete(attempt);
      this.held.delete(attempt);
      this.released.add(attempt);
      attempt.release();
      this.changed(true);
    }
  }

  private forget(attempt: Attempt): void {
    const { ports, uploader } = this.context;
    const reported = attempt.state === 'finished';
    attempt.close();
    this.known.delete(attempt.id);
    this.queues.delete(attempt);
    const wasHeld = this.letGo(attempt);
    uploader.drop(attempt.id);
    if (attempt.journaled || attempt.fetched) ports.machine.discard(attempt.id, reported);
    if (attempt.journaled) {
      ports.journal.remove(attempt.id);
      this.remember(attempt.id);
    }
    this.stopDying(attempt);
    this.changed(wasHeld);
  }

  /** It is gone, or the ledger counts it again; either way its devices are accounted for. */
  private stopDying(attempt: Attempt): void {
    if (this.dying.delete(attempt)) this.startWaiting();
  }

  private remember(id: string): void {
    this.forgotten.add(id);
    const [oldest] = this.forgotten;
    if (this.forgotten.size > REMEMBERED && oldest !== undefined) this.forgotten.delete(oldest);
  }
}
