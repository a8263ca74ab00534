import { type Account, amountsOfRequest, type Assumed, excessOf } from '../../cluster/index.js';
import { BlockedSubqueues, type RoughSize, type SizeCounts } from './blocked.js';
import { compareHeads, type Entry, type Subqueue } from './entry.js';
import type { FreedNodes } from './freed-nodes.js';
import { Heap } from './heap.js';

/** One owner's work in one project. */
export class OwnerQueue {
  /** In the order in which they came. */
  readonly entries = new Set<Entry>();
  readonly ready = new Heap<Subqueue>(compareHeads);
  /** Those that fit no node. */
  readonly unschedulable: BlockedSubqueues;
  /** Those that a limit stops. */
  readonly limited = new BlockedSubqueues();
  /** Those of the unschedulable that a limit keeps off some GPUs. */
  readonly partlyLimited = new Set<Subqueue>();
  /** When work was last placed that had waited for `STARVED_MS`. */
  lastLateStartMs = 0;

  constructor(
    readonly account: Account,
    sizes: SizeCounts,
  ) {
    this.unschedulable = new BlockedSubqueues(sizes);
  }

  get sinceMs(): number {
    const [oldest] = this.entries;
    return oldest?.sinceMs ?? Infinity;
  }

  allows({ least }: RoughSize, assumed?: Assumed): boolean {
    return !excessOf(this.account, amountsOfRequest({ demands: least }), assumed);
  }

  isBlocked(subqueue: Subqueue): boolean {
    return this.unschedulable.has(subqueue) || this.limited.has(subqueue);
  }

  unblock(subqueue: Subqueue): void {
    this.unschedulable.delete(subqueue);
    this.limited.delete(subqueue);
    this.partlyLimited.delete(subqueue);
  }

  /** The first of its work that may be able to start. */
  first(freed: FreedNodes, assumed: Assumed): Entry | undefined {
    const onNodes = this.unschedulable.first(
      ({ key, least, purpose }) => freed.suit(key, least, purpose),
      this.ready.first,
    );
    return this.limited.first((size) => this.allows(size, assumed), onNodes)?.entries.first;
  }
}
