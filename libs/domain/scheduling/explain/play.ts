// The line, played forward: the first is assumed placed, and the order is asked again.
import { type Account, type Line, needOfPending } from '../../cluster/index.js';
import { compareEntries, type Entry } from '../queue/entry.js';
import { Merge } from '../queue/merge.js';
import { lineAt } from '../state.js';
import type { Inquiry } from './inquiry.js';
import type { Rivals } from './rivals.js';
import { mapInSlices, Pauses, type Sliced, sortInSlices } from './slices.js';

/** A turn costs a comparison for each level of the heap of owners. */
const MAX_COMPARISONS = 8000;

export class Play {
  /** With all that was taken assumed. */
  readonly line: Line;
  /** What is left of each owner's entries, the next one last. */
  readonly queues = new Map<Account, Entry[]>();
  private readonly merge: Merge<Entry>;
  private readonly taken = new Map<Entry, number>();
  private readonly pauses = new Pauses();
  private seen = 0;

  /** With `last`, its owner's work ends there. */
  constructor(
    private readonly inquiry: Inquiry,
    private readonly rivals: Rivals,
    private readonly last?: Entry,
  ) {
    this.line = lineAt(inquiry.state, inquiry.nowMs, true);
    this.merge = new Merge(this.line);
  }

  get first(): Entry | undefined {
    return this.merge.first;
  }

  /** How many turns are worth playing one by one. An owner's own order is fixed, and needs none. */
  get maxTurns(): number {
    const { size } = this.queues;
    return size > 1 ? MAX_COMPARISONS / Math.log2(2 * size) : 0;
  }

  *open(): Sliced {
    const { inquiry, last } = this;
    for (const [account, { entries }] of [...inquiry.state.queue.owners]) {
      const sorted = inquiry.sorted?.get(account);
      const isOwn = account === last?.subqueue.account;
      const isBefore = (it: Entry): boolean => !isOwn || (it !== last && compareEntries(it, last) <= 0);
      const found = yield* mapInSlices(sorted ?? [...entries], (it) => (isBefore(it) ? it : undefined));
      const queue = sorted ? found : (yield* sortInSlices(found, compareEntries)).reverse();
      if (isOwn) queue.unshift(last);
      this.queues.set(account, queue);
      this.merge.put(account, queue.at(-1));
      if (this.isPauseDue()) yield;
    }
  }

  isWaiting(entry: Entry): boolean {
    return !entry.gone && this.leftOf(entry) > 0 && this.rivals.has(entry);
  }

  /** Of its proposals. */
  leftOf(entry: Entry): number {
    return entry.pending.count - (this.taken.get(entry) ?? 0);
  }

  /** Once the play is open, `advance` must follow. */
  take(entry: Entry, count = 1): void {
    this.taken.set(entry, (this.taken.get(entry) ?? 0) + count);
    if (entry.requestClass.group === undefined)
      this.line.assume(entry.subqueue.account, needOfPending(entry.pending), count);
  }

  /** Moves on to the owner's next work that waits. */
  *advance(account: Account): Sliced {
    const queue = this.queues.get(account) ?? [];
    for (let next = queue.at(-1); next && next !== this.last && !this.isWaiting(next); next = queue.at(-1)) {
      queue.pop();
      if (this.isPauseDue()) yield;
    }
    this.merge.put(account, queue.at(-1));
    if (this.isPauseDue()) yield;
  }

  isPauseDue(): boolean {
    return this.pauses.isDue(++this.seen + this.rivals.looks);
  }
}
