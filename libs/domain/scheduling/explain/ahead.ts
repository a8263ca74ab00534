/**
 * The work that goes before one entry, turn by turn.
 *
 * Comparing each waiting job with the entry would put all of an old sweep ahead of it, or none. But each task that is
 * placed raises its owner's standing, so the line is played forward: the first is assumed placed, and the order is asked
 * again, until the entry is first. Nothing is assumed to end, so this is the line as it stands, and no promise.
 */
import type { WorkAhead } from '#contracts';
import {
  type Account,
  excessOf,
  isLimited,
  type Line,
  needOfPending,
  partingOf,
  pathOf,
} from '../../cluster/index.js';
import { compareEntries, type Entry } from '../queue/entry.js';
import { Merge } from '../queue/merge.js';
import { lineAt } from '../state.js';
import type { Inquiry } from './inquiry.js';
import { Rivals } from './rivals.js';
import { mapInSlices, Pauses, type Sliced, sortInSlices } from './slices.js';

/** A turn costs a comparison for each level of the heap of owners. */
const MAX_COMPARISONS = 8000;
const MAX_OWN_ENTRIES = 20_000;

export interface Turn {
  readonly entry: Entry;
  /** How many of its proposals. */
  readonly count: number;
  /** Absent for work that waits at a limit of its own: it will only take back what its own tasks free. */
  readonly rule: WorkAhead['rule'] | undefined;
}

export interface Ahead {
  readonly turns: readonly Turn[];
  /** More may go first. */
  readonly isCutShort: boolean;
}

class Play {
  readonly turns: Turn[] = [];
  private readonly line: Line;
  private readonly merge: Merge<Entry>;
  /** Each owner's entries, the next one last. */
  private readonly queues = new Map<Account, Entry[]>();
  private readonly taken = new Map<Entry, number>();
  private readonly pauses = new Pauses();
  private seen = 0;

  constructor(
    private readonly inquiry: Inquiry,
    private readonly entry: Entry,
    private readonly rivals: Rivals,
  ) {
    this.line = lineAt(inquiry.state, inquiry.nowMs, true);
    this.merge = new Merge(this.line);
  }

  /** Gives whether it came to the entry. */
  *run(): Sliced<boolean> {
    const { state, line } = this.inquiry;
    const { entry, merge, queues, rivals } = this;
    for (const reservation of state.reservations.before(entry, line)) {
      if (rivals.has(reservation.entry)) this.take(reservation.entry, true);
      yield;
    }
    for (const [account, { entries }] of [...state.queue.owners]) {
      const isOwn = account === entry.subqueue.account;
      const unsorted = isOwn
        ? yield* mapInSlices([...entries], (it) => (compareEntries(it, entry) <= 0 ? it : undefined))
        : [...entries];
      const queue = (yield* sortInSlices(unsorted, compareEntries)).reverse();
      queues.set(account, queue);
      merge.put(account, queue.at(-1));
    }
    const maxTurns = queues.size > 1 ? MAX_COMPARISONS / Math.log2(2 * queues.size) : 0;
    for (let steps = 0; merge.first && merge.first !== entry; steps++) {
      if (steps >= maxTurns) return yield* this.takeOwnRest();
      yield* this.step(merge.first);
    }
    return !rivals.isSpent;
  }

  private *step(first: Entry): Sliced {
    const { account } = first.subqueue;
    const queue = this.queues.get(account) ?? [];
    if (this.isWaiting(first) && this.isKeptOut(first)) {
      // What an owner has after it is kept out too.
      queue.length = account === this.entry.subqueue.account ? queue.indexOf(this.entry) + 1 : 0;
    } else if (this.isWaiting(first)) this.take(first);
    for (let next = queue.at(-1); next && next !== this.entry && !this.isWaiting(next); next = queue.at(-1)) {
      queue.pop();
      if (this.isPauseDue()) yield;
    }
    this.merge.put(account, queue.at(-1));
    if (this.isPauseDue()) yield;
  }

  private isPauseDue(): boolean {
    return this.pauses.isDue(++this.seen + this.rivals.looks);
  }

  private isWaiting(other: Entry): boolean {
    return !other.gone && this.leftOf(other) > 0 && this.rivals.has(other);
  }

  private leftOf(other: Entry): number {
    return other.pending.count - (this.taken.get(other) ?? 0);
  }

  private isKeptOut(other: Entry): boolean {
    const { state, line } = this.inquiry;
    return state.reservations.isReservedBefore(this.entry, other, line);
  }

  private take(other: Entry, hasReserved = false): void {
    const { line } = this;
    const { account } = other.subqueue;
    const need = needOfPending(other.pending);
    const isInGroup = other.requestClass.group !== undefined;
    const excess = !isInGroup && isLimited(account) && excessOf(account, need, line.assumed);
    const isAside = excess && !pathOf(this.entry.subqueue.account).includes(excess.account);
    this.turns.push({ entry: other, count: 1, rule: isAside ? undefined : this.ruleFor(other, hasReserved) });
    this.taken.set(other, (this.taken.get(other) ?? 0) + 1);
    if (!isInGroup) line.assume(account, need);
  }

  private ruleFor(other: Entry, hasReserved: boolean): WorkAhead['rule'] {
    const { line } = this.inquiry;
    const { rule, order } = line.precedence(other, this.entry);
    if (order > 0) return hasReserved ? 'reservation' : 'turns';
    const later = this.line.precedence(other, this.entry);
    // A guarantee, or a turn for overdue work, covers only so much.
    if (later.order < 0 && later.rule !== rule && !later.rule.endsWith('share')) return later.rule;
    if (later.rule === rule && !rule.endsWith('share')) return rule;
    const [theirs, mine] = partingOf(other.subqueue.account, this.entry.subqueue.account);
    const isFurtherBelow =
      theirs.weight > 0 &&
      (mine.weight === 0 || line.standingOf(theirs) / theirs.weight < line.standingOf(mine) / mine.weight);
    if (isFurtherBelow && later.rule.endsWith('share')) return later.rule;
    return hasReserved ? 'reservation' : 'turns';
  }

  /** An owner's own order is fixed, so that part of the line needs no playing. Gives whether it is all of the line. */
  private *takeOwnRest(): Sliced<boolean> {
    const { entry, queues } = this;
    const own = queues.get(entry.subqueue.account) ?? [];
    const before = own.slice(own.indexOf(entry) + 1).reverse();
    for (const other of before.slice(0, MAX_OWN_ENTRIES)) {
      if (this.isWaiting(other) && !this.isKeptOut(other))
        this.turns.push({
          entry: other,
          count: this.leftOf(other),
          rule: this.line.precedence(other, entry).rule,
        });
      if (this.isPauseDue()) yield;
    }
    const isAlone = [...queues.values()].every((queue) => queue === own || queue.length === 0);
    return isAlone && before.length <= MAX_OWN_ENTRIES && !this.rivals.isSpent;
  }
}

export function* aheadOf(inquiry: Inquiry, entry: Entry): Sliced<Ahead> {
  const emptied =
    entry.requestClass.group === undefined ? yield* inquiry.emptiedFor(entry.pending.owner) : [];
  const play = new Play(inquiry, entry, new Rivals(inquiry, entry, emptied));
  const isCutShort = !(yield* play.run());
  return { turns: play.turns, isCutShort };
}
