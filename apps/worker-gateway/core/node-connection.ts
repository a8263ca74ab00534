import { omitRepeatedCommands } from '#contracts';
import type { Assignment, AttemptReport, GatewayMessage, Tunnel, WorkerView } from '#contracts';
import { isCleared, type Attempt, type Cluster, type Node } from '#domain/cluster';
import type { Host, LedgerProgress } from '#runtime';
import { assignmentOf } from './assignment.js';
import type { LedgerClock } from './ledger-clock.js';
import { Measurements } from './measurements.js';
import { forProtocol1, refusalUnderProtocol1 } from './protocol-1.js';

/** About this much of the desired state is sent, and then no more until it has left. So a node can hold any amount. */
const PAGE_BYTES = 2 ** 20;
const ASSIGNMENT_BYTES = 1024;

interface ConnectionContext {
  host: Pick<Host, 'clock'>;
  serviceToken: string;
  progress: Pick<LedgerProgress, 'cursor' | 'currentAtMs'>;
  dispatcher: { cluster: Cluster; clock: LedgerClock };
  forwarder: { forwardReport(connection: NodeConnection, report: AttemptReport): void };
}

export interface Peer {
  send(message: GatewayMessage, flushed?: () => void): void;
  /** A node dies soon after a close that is its worker's fault. Otherwise it has the whole silence timeout. */
  disconnect(fault: 'worker' | 'cluster'): void;
}

/** A registered connection. It keeps the worker's desired state in step with the ledger. */
export class NodeConnection {
  view: WorkerView | undefined;
  /** A view that came before a pause which does not name it. */
  outdatedView: WorkerView | undefined;
  published: { view: WorkerView; atMs: number } | undefined;
  /** What this worker has waiting for gcs. */
  backlogBytes = 0;
  readonly measurements: Measurements;
  /** The desired state as the worker is told it, with the kinds of report that were passed on. */
  private readonly desired = new Map<string, { attempt: Attempt; reported: AttemptReport['kind'][] }>();
  /** Desired attempts that are new or have changed, oldest first. */
  private readonly unsent = new Set<Attempt>();
  /** Sent since the socket was last known to be empty. */
  private pageBytes = 0;
  private flushing = false;
  /** When each dispatch that has had no answer was sent, oldest first. */
  private readonly unansweredSinceMs = new Map<string, number>();
  /** For attempts that are still desired, the last accepted report that one waits on, oldest first. */
  private readonly accepted = new Map<string, { kind: AttemptReport['kind']; atMs: number }>();

  constructor(
    private readonly context: ConnectionContext,
    readonly peer: Peer,
    readonly node: Node,
    readonly id: string,
    readonly protocol: number,
  ) {
    this.measurements = new Measurements(context.host.clock, peer, protocol);
  }

  get from(): { node: string; connection: string } {
    return { node: this.node.name, connection: this.id };
  }

  attempt(id: string): Attempt | undefined {
    return this.desired.get(id)?.attempt;
  }

  /** What is lost on the node ran under another worker, and is none of this one's business. */
  welcome(): void {
    for (const attempt of this.node.attempts) if (!attempt.lost) this.desire(attempt);
    const welcome = { type: 'welcome', connection: this.id, ...this.context.progress.cursor } as const;
    if (this.protocol === 1) return this.sendPage({ ...welcome, attempts: this.takePage(Infinity) });
    const attempts = this.takePage(PAGE_BYTES);
    const later = this.unsent.size > 0 ? Array.from(this.unsent, ({ id }) => id) : undefined;
    this.sendPage({ ...welcome, protocol: this.protocol, attempts, later });
  }

  /** An attempt that is not among the live ones has ended. Removals never wait, so no renewal can pass one. */
  sendChanges(changed: Iterable<string>): void {
    const remove: string[] = [];
    for (const id of changed) {
      const attempt = this.context.dispatcher.cluster.attempts.get(id);
      if (!attempt && this.forget(id)) remove.push(id);
      else if (attempt && !attempt.lost) this.desire(attempt);
    }
    const put = this.takePage(PAGE_BYTES);
    if (put.length === 0 && remove.length === 0) return;
    this.sendPage({ type: 'change', connection: this.id, ...this.context.progress.cursor, put, remove });
  }

  /**
   * Renews the worker's leases, but only as of when this gateway last had the whole ledger, in which the node was
   * alive. A gateway that is cut off from gcs would otherwise go on renewing them for a node that has been given up.
   */
  answerView(sentAtMs: number | undefined): void {
    const { currentAtMs } = this.context.progress;
    if (sentAtMs === undefined || currentAtMs === undefined) return this.peer.send({ type: 'heard' });
    const staleMs = Math.ceil(this.context.host.clock.elapsedMs() - currentAtMs);
    this.peer.send({ type: 'heard', confirmedAtMs: sentAtMs - staleMs });
  }

  openTunnel({ tunnel, attempt, kind, port }: Tunnel): void {
    if (this.protocol > 1) this.peer.send({ type: 'tunnel', tunnel, attempt, kind, port });
  }

  /** True if it is news for gcs: not a repeat, and not about an attempt that the worker was told to forget. */
  noteReport({ attempt, kind }: AttemptReport): boolean {
    this.unansweredSinceMs.delete(attempt);
    const reported = this.desired.get(attempt)?.reported;
    if (!reported || reported.includes(kind)) return false;
    reported.push(kind);
    return true;
  }

  /** gcs has committed the report. */
  noteAccepted({ attempt, kind }: AttemptReport): void {
    if (!this.waitsOn(attempt, kind)) return;
    this.accepted.delete(attempt);
    this.accepted.set(attempt, { kind, atMs: this.context.host.clock.elapsedMs() });
  }

  /** Whether an attempt still waits on a report that gcs accepted before then. */
  hasLostReport(beforeMs: number): boolean {
    for (const [id, { kind, atMs }] of this.accepted) {
      if (atMs >= beforeMs) break;
      if (this.waitsOn(id, kind)) return true;
      this.accepted.delete(id);
    }
    return false;
  }

  /** Each dispatch sent before then that has had no answer, once. */
  takeUnanswered(beforeMs: number): string[] {
    const overdue = [];
    for (const [id, sentAtMs] of this.unansweredSinceMs) {
      if (sentAtMs >= beforeMs) break;
      this.unansweredSinceMs.delete(id);
      overdue.push(id);
    }
    return overdue;
  }

  /** Whether the ledger lacks what such a report brings about, and no deadline would end the wait. */
  private waitsOn(id: string, kind: AttemptReport['kind']): boolean {
    const attempt = this.attempt(id);
    if (!attempt) return false;
    if (kind === 'resolved') return !!attempt.job.spec.image && !attempt.job.spec.image.digest;
    if (kind === 'admitted')
      return attempt.pullingSinceMs !== undefined && !attempt.admitted && !isCleared(attempt);
    return kind === 'ended' || kind === 'declined' || kind === 'returned';
  }

  private desire(attempt: Attempt): void {
    // An older worker, which has taken this one's place, would start it at once.
    if (attempt.queuedAhead && !this.node.offer.queuesAhead) return;
    if (!this.desired.has(attempt.id)) this.desired.set(attempt.id, { attempt, reported: [] });
    const refusal = this.protocol === 1 && refusalUnderProtocol1(attempt);
    if (refusal) this.context.forwarder.forwardReport(this, refusal);
    else this.unsent.add(attempt);
  }

  /** Whether it was desired. */
  private forget(id: string): boolean {
    const attempt = this.attempt(id);
    if (attempt) this.unsent.delete(attempt);
    this.unansweredSinceMs.delete(id);
    this.accepted.delete(id);
    return this.desired.delete(id);
  }

  private takePage(limitBytes: number): Assignment[] {
    const { host, dispatcher, serviceToken } = this.context;
    const page: Assignment[] = [];
    let latest: Attempt['job'] | undefined;
    for (const attempt of this.unsent) {
      if (this.pageBytes >= limitBytes) break;
      // A job's spec is sent once in a frame.
      this.pageBytes += attempt.job === latest ? ASSIGNMENT_BYTES : attempt.job.weightBytes;
      latest = attempt.job;
      this.unsent.delete(attempt);
      if (this.awaitsAnswer(attempt)) this.unansweredSinceMs.set(attempt.id, host.clock.elapsedMs());
      const assignment = assignmentOf(
        attempt,
        dispatcher.cluster.rules,
        dispatcher.clock.now(),
        serviceToken,
      );
      page.push(assignment);
    }
    const abridged = omitRepeatedCommands(page);
    return this.protocol === 1 ? abridged.map(forProtocol1) : abridged;
  }

  private sendPage(message: GatewayMessage): void {
    if (this.pageBytes < PAGE_BYTES || this.flushing) return this.peer.send(message);
    this.flushing = true;
    this.peer.send(message, () => {
      [this.flushing, this.pageBytes] = [false, 0];
      this.sendChanges([]);
    });
  }

  /** gcs itself keeps the deadline of an attempt that waits to be cleared. */
  private awaitsAnswer(attempt: Attempt): boolean {
    if (!isCleared(attempt) || attempt.admitted || attempt.startedAtMs !== undefined) return false;
    return this.desired.get(attempt.id)?.reported.length === 0 && !this.unansweredSinceMs.has(attempt.id);
  }
}
