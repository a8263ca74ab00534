import { BerthError, refusal, type Cursor, type LedgerEvent } from '#contracts';
import type { Context } from '#domain/cluster';
import { sleep, type EventStore, type Head, type Host } from '#runtime';
import { BrokenDecision, PendingCommit } from './pending-commit.js';
import { DecisionQueue, type PendingDecision } from './decision-queue.js';
import type { Waiters } from './waiters.js';

export const NOT_LEADING = refusal(
  new BerthError('unavailable', 'the control store is not leading; retry soon'),
);

export interface WriterPorts {
  host: Host;
  store: EventStore;
  waiters: Waiters;
  /** What all of a term's decisions share. */
  context: Omit<Context, 'actor' | 'nowMs'>;
  /** Runs as each event is decided, before the state evolves by it. */
  beforeEvent: (event: LedgerEvent) => void;
  /** Runs while the state holds nothing uncommitted, before the commit's replies are released. */
  committed(commit: PendingCommit, tookMs: number): void;
}

/**
 * Decides serially, commits in groups, and answers after the commit.
 *
 * The naive loop answers a rejection or a query at once, since it writes nothing. But that answer was made from
 * state that holds uncommitted decisions, and that may belong to a leader which was deposed while it was frozen.
 * So every answer waits for the next fenced append, even an empty one. If that fails, or its outcome is unknown,
 * nobody is answered from this state: the term ends, and the next one reloads what was really stored.
 *
 * One decision can yield tens of thousands of events, as when a pipeline is submitted or cancelled. Made in one piece,
 * it would outlast the leader's lease, and then that of each standby which is sent it again. So it pauses now and then
 * for timers and sockets. Nothing else is decided meanwhile.
 */
export class Writer {
  /** It closed on a broken decision. Nothing that it had not answered by then was stored. */
  brokeOff = false;
  /** Services have a queue of their own, so that a flood of submissions delays no report. */
  private readonly urgent = new DecisionQueue();
  private readonly ordinary = new DecisionQueue();
  /** Present only while decisions are being made. */
  private deciding: PendingCommit | undefined;
  /** The decisions are made, and the reads that they wake are being added. */
  private isWaking = false;
  private wake: (() => void) | undefined;
  private closed = false;

  constructor(
    private readonly ports: WriterPorts,
    private fence: Head,
  ) {}

  get queued(): number {
    return this.urgent.size + this.ordinary.size;
  }

  /** Then the state may be halfway through a decision. */
  get isDeciding(): boolean {
    return this.deciding !== undefined;
  }

  /** After the last decision, which may not be committed yet. */
  get cursor(): Cursor {
    const { position, hash } = this.deciding?.cursor ?? this.fence;
    return { position, hash };
  }

  /** A read that a decision has woken joins that decision's commit. Throws `busy` when the queue is full. */
  submit(decision: PendingDecision): void {
    if (this.closed) return decision.answer(NOT_LEADING);
    if (this.isWaking && this.deciding) return void [...this.deciding.add(decision)];
    (decision.urgent ? this.urgent : this.ordinary).add(decision);
    this.wake?.();
  }

  async run(ended: AbortSignal): Promise<void> {
    ended.addEventListener('abort', () => this.wake?.());
    let taken: PendingDecision[] = [];
    let commit: PendingCommit | undefined;
    try {
      while (!ended.aborted) {
        if (this.queued === 0) await this.untilWoken();
        // Whatever else has arrived in this turn of the event loop shares the commit.
        await sleep(this.ports.host.clock, 0);
        taken = this.take();
        commit = await this.open(taken);
        await this.decide(commit, taken);
        await this.append(commit);
      }
    } catch (error) {
      this.brokeOff = error instanceof BrokenDecision;
      throw error;
    } finally {
      this.closed = true;
      // Answering twice does nothing, so those of a finished commit may be among these.
      for (const decision of taken) decision.answer(NOT_LEADING);
      for (const [decision] of commit?.answers ?? []) decision.answer(NOT_LEADING);
      while (this.queued > 0) for (const decision of this.take()) decision.answer(NOT_LEADING);
      this.ports.waiters.wakeAll();
    }
  }

  private untilWoken(): Promise<void> {
    return new Promise((resolve) => {
      this.wake = resolve;
    });
  }

  private take(): PendingDecision[] {
    return [...this.urgent.take(), ...this.ordinary.take()];
  }

  private async open(taken: readonly PendingDecision[]): Promise<PendingCommit> {
    const { host, store, context, beforeEvent } = this.ports;
    const keys = taken.flatMap(({ idempotency }) => idempotency?.key ?? []);
    const stored = keys.length > 0 ? await store.findReplies(keys) : [];
    const nowMs = Math.floor(host.clock.now());
    return new PendingCommit(this.fence, { nowMs, ...context }, stored, host.log, beforeEvent);
  }

  private async decide(commit: PendingCommit, taken: readonly PendingDecision[]): Promise<void> {
    const { waiters, host } = this.ports;
    this.deciding = commit;
    try {
      for (const decision of taken)
        for (const slices = commit.add(decision); !slices.next().done;) await sleep(host.clock, 0);
      this.isWaking = true;
      for (const event of commit.events) waiters.touchTopicsOf(event);
      waiters.wakeTouched();
    } finally {
      this.deciding = undefined;
      this.isWaking = false;
    }
  }

  private async append(commit: PendingCommit): Promise<void> {
    const { clock } = this.ports.host;
    const startMs = clock.elapsedMs();
    if (!(await this.ports.store.append(this.fence, commit)))
      throw new Error('another writer has taken over');
    this.fence = { epoch: this.fence.epoch, position: commit.cursor.position, hash: commit.cursor.hash };
    this.ports.committed(commit, clock.elapsedMs() - startMs);
    for (const [decision, reply] of commit.answers) decision.answer(reply);
  }
}
