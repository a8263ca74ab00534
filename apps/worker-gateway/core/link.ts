import type { AttemptReport, GatewayMessage, WorkerView } from '#contracts';
import { isCleared, type Attempt, type Node } from '#domain/cluster';
import type { Clock, LedgerProgress } from '#runtime';
import { abridged, assignmentOf } from './assignment.js';

const PUTS_PER_FRAME = 64;

export interface Peer {
  send(message: GatewayMessage): void;
  /** `blameless` when the cause is the control plane's, so that the node keeps its longer grace period. */
  hangUp(blameless: boolean): void;
}

/** A registered connection: it keeps the worker's desired state in step with the ledger. */
export class Link {
  view: WorkerView | undefined;
  /** A view that came before a pause which does not name it. */
  outdated: WorkerView | undefined;
  published: { view: WorkerView; atMs: number } | undefined;
  /** What this worker has waiting for gcs. */
  backlogBytes = 0;
  /** The attempts that the worker was told of, each with the kinds of report that were passed on. */
  private readonly told = new Map<string, AttemptReport['kind'][]>();
  /** When each dispatch that has had no answer was sent. */
  private readonly unanswered = new Map<string, number>();
  /** When gcs took each report that ends an attempt which is still desired. */
  private readonly endsTaken = new Map<string, number>();
  private readonly changed = new Map<string, Attempt | undefined>();

  constructor(
    private readonly clock: Clock,
    private readonly progress: Pick<LedgerProgress, 'cursor'>,
    readonly peer: Peer,
    readonly node: Node,
    readonly connection: string,
  ) {}

  get from(): { node: string; connection: string } {
    return { node: this.node.name, connection: this.connection };
  }

  welcome(): void {
    const attempts = [...this.node.attempts].map((attempt) => this.tell(attempt));
    this.peer.send({
      type: 'welcome',
      connection: this.connection,
      ...this.progress.cursor,
      attempts: abridged(attempts),
    });
  }

  /** Without an attempt, it has ended. */
  change(id: string, attempt: Attempt | undefined): void {
    this.changed.set(id, attempt);
  }

  flush(): void {
    let remove: string[] = [];
    const put = [];
    for (const [id, attempt] of this.changed) {
      if (attempt) put.push(this.tell(attempt));
      else if (this.told.delete(id)) remove.push(id);
      if (!attempt) for (const pending of [this.unanswered, this.endsTaken]) pending.delete(id);
    }
    this.changed.clear();
    for (; put.length > 0 || remove.length > 0; remove = []) {
      this.peer.send({
        type: 'change',
        connection: this.connection,
        ...this.progress.cursor,
        put: abridged(put.splice(0, PUTS_PER_FRAME)),
        remove,
      });
    }
  }

  /** Whether gcs is to hear of the report: not if it is a repeat, or about an attempt that the worker was told to forget. */
  takes({ attempt, kind }: AttemptReport): boolean {
    this.unanswered.delete(attempt);
    const passed = this.told.get(attempt);
    if (!passed || passed.includes(kind)) return false;
    passed.push(kind);
    return true;
  }

  /** gcs has committed the report. */
  delivered({ attempt, kind }: AttemptReport): void {
    if ((kind === 'ended' || kind === 'declined') && this.told.has(attempt))
      this.endsTaken.set(attempt, this.clock.elapsedMs());
  }

  /** Whether an attempt lives on, though gcs took its end before then. */
  missesEndFrom(beforeMs: number): boolean {
    const [oldestMs = Infinity] = this.endsTaken.values();
    return oldestMs < beforeMs;
  }

  /** Each dispatch sent before then that has had no answer, once. */
  takeUnanswered(beforeMs: number): string[] {
    const overdue = [];
    for (const [id, sentAtMs] of this.unanswered) {
      if (sentAtMs >= beforeMs) break;
      this.unanswered.delete(id);
      overdue.push(id);
    }
    return overdue;
  }

  private tell(attempt: Attempt): ReturnType<typeof assignmentOf> {
    if (!this.told.has(attempt.id)) {
      this.told.set(attempt.id, []);
      // gcs itself keeps the deadline of an attempt that waits to be cleared.
      if (isCleared(attempt) && !attempt.admitted && attempt.startedAtMs === undefined)
        this.unanswered.set(attempt.id, this.clock.elapsedMs());
    }
    return assignmentOf(attempt, this.clock.now());
  }
}
