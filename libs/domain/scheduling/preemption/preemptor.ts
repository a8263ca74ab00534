/**
 * Proposes to preempt other work for work that is stuck.
 *
 * Almost any event can give some work a victim, and finding out takes a look at many nodes. So the stuck work is gone
 * through in passes. A pass is made of reviews, each of bounded steps and followed by a pause in proportion to its
 * cost, and each goes on with the work that the pass has not reached. Whatever changes meanwhile calls for one more pass.
 */
import { gateOf } from '../../cluster/index.js';
import type { ProposalBatch } from '../batch.js';
import type { Entry } from '../queue/entry.js';
import type { SchedulerState } from '../state.js';
import { Review } from './review.js';

/** A review that finds nothing may be repeated for as long as the work waits, so it is given less of the time. */
const PAUSED_STEPS_PER_MS = { fruitful: 200, inVain: 25 };

export class Preemptor {
  reviewAtMs = Infinity;
  private pausedUntilMs = 0;
  private position = 0;
  /** When the next pass is due. */
  private passAtMs = Infinity;
  /** Those that the pass has dealt with. Absent between passes. */
  private done: WeakSet<Entry> | undefined;

  constructor(private readonly state: SchedulerState) {}

  /** For a change that is in no event. */
  reconsider(): void {
    this.passAtMs = 0;
  }

  propose(batch: ProposalBatch, nowMs: number): void {
    const { cluster, queue } = this.state;
    const isOptedIn = cluster.preemptible.size > 0 || cluster.shares.guaranteed.size > 0;
    if (!isOptedIn || queue.stuck.size === 0) {
      this.reviewAtMs = Infinity;
      return;
    }
    if (this.position !== cluster.position) this.reconsider();
    this.position = cluster.position;
    // A group that yields frees room, of which this plan knows nothing.
    const mayReview = !batch.isFull && batch.proposals.at(-1)?.kind !== 'yield';
    if (mayReview && nowMs >= this.dueAtMs) this.review(batch, nowMs);
    this.reviewAtMs = this.dueAtMs;
  }

  private get dueAtMs(): number {
    return Math.max(this.pausedUntilMs, this.done ? 0 : this.passAtMs);
  }

  private review(batch: ProposalBatch, nowMs: number): void {
    if (!this.done) this.passAtMs = Infinity;
    const done = (this.done ??= new WeakSet());
    const review = new Review(this.state, batch);
    const proposed = batch.proposals.length;
    const entries = [...this.stuck()].filter((entry) => !done.has(entry));
    if (review.run(entries, done)) this.done = undefined;
    this.passAtMs = Math.min(this.passAtMs, review.retryAtMs);
    const stepsPerMs = PAUSED_STEPS_PER_MS[batch.proposals.length > proposed ? 'fruitful' : 'inVain'];
    if (this.state.options.paced) this.pausedUntilMs = nowMs + Math.floor(review.cost / stepsPerMs);
  }

  /** Work that is still being searched devices for may yet fit without victims. */
  private *stuck(): Generator<Entry> {
    const { cluster, queue } = this.state;
    for (const subqueue of queue.stuck) {
      const {
        entries: { first },
        requestClass: { obstacle },
        account,
      } = subqueue;
      const isKnown = obstacle !== 'too-large' && obstacle !== 'devices-unknown';
      const isBlocked = queue.owners.get(account)?.isBlocked(subqueue);
      if (first && isKnown && isBlocked && gateOf(cluster, first.pending) === undefined) yield first;
    }
  }
}
