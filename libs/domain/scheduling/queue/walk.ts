/**
 * Gives each plan the owners' work in the order of the line.
 *
 * In a full cluster a plan has a few slots to give, and every owner wants them. To put a thousand owners in order for
 * each such plan would cost a hundred times what its placements do. So a walk stops when the freed room suits no size
 * that waits for it, and leaves the remaining owners as they stand; it then looks only at those who have other work to
 * try. The next plan goes on with the same order, in which only the owners that have changed are put anew. Shares also
 * drift with time, so the order is soon made afresh, and always while there are few owners.
 */
import type { Account, Line } from '../../cluster/index.js';
import type { RoughSize, SizeCounts, Suits } from './blocked.js';
import type { Entry } from './entry.js';
import type { FreedNodes } from './freed-nodes.js';
import { Merge } from './merge.js';
import type { OwnerQueue } from './owner-queue.js';

/** After this many owners in a row have nothing left to try, the room has most likely run out for most. */
const FIRST_SWEEP_AFTER = 8;
const FEW_OWNERS = 100;
/** How long an order is kept: a quarter of a second for a thousand owners. */
const KEPT_MS_PER_OWNER = 0.25;
/** When this part of the owners has changed, a new order costs no more. */
const MOST_CHANGED = 0.25;

interface View {
  readonly line: Line;
  readonly freed: FreedNodes;
}

/** Whether the freed room suits any of the sizes. Within a plan it only shrinks, so each size is ruled out once. */
function roomFor(sizes: SizeCounts, freed: FreedNodes): () => boolean {
  const rest = sizes.values();
  let size: RoughSize | undefined = rest.next().value?.size;
  return () => {
    while (size && !freed.suit(size.key, size.least, size.purpose)) size = rest.next().value?.size;
    return !!size;
  };
}

export class Walk {
  private kept: { readonly merge: Merge<Entry>; readonly untilMs: number } | undefined;
  /** Since they were put in the order that is kept. */
  private readonly changed = new Set<Account>();
  /** At least those with work to try that needs no freed room. */
  private readonly awake = new Set<Account>();
  /** At least those with work that waits to be offered room. */
  private readonly passedOver = new Set<Account>();

  constructor(
    private readonly owners: ReadonlyMap<Account, OwnerQueue>,
    /** Of all their work that fits no node. */
    private readonly sizes: SizeCounts,
  ) {}

  /** The owner's queue has changed, or what it holds. */
  touch(account: Account): void {
    this.awake.add(account);
    this.passedOver.add(account);
    this.noteChange(account);
  }

  offerRoom(suits: Suits): void {
    for (const account of this.passedOver) {
      const blocked = this.owners.get(account)?.unschedulable;
      if (blocked?.offer(suits)) this.noteChange(account);
      if (!blocked || blocked.isAllOffered) this.passedOver.delete(account);
    }
  }

  /** Each entry must be placed or blocked before the next. */
  *entries(line: Line, freed: FreedNodes): Generator<Entry, undefined> {
    const view = { line, freed };
    const hasRoom = roomFor(this.sizes, freed);
    if (!freed.isEmpty && hasRoom()) yield* this.follow(view, () => this.orderOfAll(view), hasRoom);
    yield* this.follow(
      view,
      () => this.orderOf([...this.awake], view),
      () => true,
    );
  }

  private *follow(view: View, order: () => Merge<Entry>, goesOn: () => boolean): Generator<Entry, undefined> {
    let merge = order();
    let [stale, sweepAfter] = [0, FIRST_SWEEP_AFTER];
    for (let entry = merge.first; entry && goesOn(); entry = merge.first) {
      const { account } = entry.subqueue;
      let first = this.firstOf(account, view);
      stale = first === entry ? 0 : stale + 1;
      if (first === entry) {
        yield entry;
        first = this.firstOf(account, view);
      }
      merge.put(account, first);
      if (stale < sweepAfter) continue;
      [stale, sweepAfter] = [0, 2 * sweepAfter];
      if (merge === this.kept?.merge) this.kept = undefined;
      merge = order();
    }
  }

  private orderOfAll(view: View): Merge<Entry> {
    const { line } = view;
    const { kept, owners, changed } = this;
    if (!kept || line.nowMs >= kept.untilMs || owners.size < FEW_OWNERS) {
      const merge = this.orderOf(owners.keys(), view);
      this.kept = { merge, untilMs: line.nowMs + KEPT_MS_PER_OWNER * owners.size };
      changed.clear();
      return merge;
    }
    kept.merge.line = line;
    for (const account of changed) kept.merge.put(account, this.firstOf(account, view));
    changed.clear();
    return kept.merge;
  }

  private orderOf(accounts: Iterable<Account>, view: View): Merge<Entry> {
    const merge = new Merge<Entry>(view.line);
    for (const account of accounts) {
      const first = this.firstOf(account, view);
      if (first) merge.put(account, first);
    }
    return merge;
  }

  private firstOf(account: Account, { line, freed }: View): Entry | undefined {
    const owner = this.owners.get(account);
    const first = owner?.first(freed, line.assumed);
    if (!owner?.ready.first && !owner?.limited.hasOpen) this.awake.delete(account);
    if (owner && !owner.unschedulable.isAllOffered) this.passedOver.add(account);
    return first;
  }

  private noteChange(account: Account): void {
    if (!this.kept) return;
    if (this.changed.add(account).size > MOST_CHANGED * this.owners.size) this.kept = undefined;
  }
}
