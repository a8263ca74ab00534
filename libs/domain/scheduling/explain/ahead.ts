/**
 * The work that goes before one entry, turn by turn.
 *
 * Comparing each waiting job with the entry would put all of an old sweep ahead of it, or none. But each task that is
 * placed raises its owner's standing, so the line is played forward: the first is assumed placed, and the order is asked
 * again, until the entry is first. Nothing is assumed to end, so this is the line as it stands, and no promise.
 */
import type { WorkAhead } from '#contracts';
import { excessOf, isLimited, needOfPending, partingOf, pathOf } from '../../cluster/index.js';
import type { Entry } from '../queue/entry.js';
import type { Inquiry } from './inquiry.js';
import { Play } from './play.js';
import { Rivals } from './rivals.js';
import type { Sliced } from './slices.js';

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

class TurnsAhead {
  readonly turns: Turn[] = [];
  private readonly play: Play;

  constructor(
    private readonly inquiry: Inquiry,
    private readonly entry: Entry,
    private readonly rivals: Rivals,
  ) {
    this.play = new Play(inquiry, rivals, entry);
  }

  /** Gives whether it came to the entry. */
  *run(): Sliced<boolean> {
    const { state, line } = this.inquiry;
    const { entry, play, rivals } = this;
    for (const reservation of state.reservations.before(entry, line)) {
      if (rivals.has(reservation.entry)) this.take(reservation.entry, true);
      yield;
    }
    yield* play.open();
    for (let steps = 0; play.first && play.first !== entry; steps++) {
      if (steps >= play.maxTurns) return yield* this.takeOwnRest();
      yield* this.step(play.first);
    }
    return !rivals.isSpent;
  }

  private *step(first: Entry): Sliced {
    const { play, entry } = this;
    const { account } = first.subqueue;
    const queue = play.queues.get(account) ?? [];
    if (play.isWaiting(first) && this.isKeptOut(first)) {
      // What an owner has after it is kept out too.
      queue.length = account === entry.subqueue.account ? queue.indexOf(entry) + 1 : 0;
    } else if (play.isWaiting(first)) this.take(first);
    yield* play.advance(account);
  }

  private isKeptOut(other: Entry): boolean {
    const { state, line } = this.inquiry;
    return state.reservations.isReservedBefore(this.entry, other, line);
  }

  private take(other: Entry, hasReserved = false): void {
    const { line } = this.play;
    const { account } = other.subqueue;
    const need = needOfPending(other.pending);
    const isInGroup = other.requestClass.group !== undefined;
    const excess = !isInGroup && isLimited(account) && excessOf(account, need, line.assumed);
    const isAside = excess && !pathOf(this.entry.subqueue.account).includes(excess.account);
    this.turns.push({ entry: other, count: 1, rule: isAside ? undefined : this.ruleFor(other, hasReserved) });
    this.play.take(other);
  }

  private ruleFor(other: Entry, hasReserved: boolean): WorkAhead['rule'] {
    const { line } = this.inquiry;
    const { rule, order } = line.precedence(other, this.entry);
    if (order > 0) return hasReserved ? 'reservation' : 'turns';
    const later = this.play.line.precedence(other, this.entry);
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
    const { entry, play } = this;
    const { queues } = play;
    const own = queues.get(entry.subqueue.account) ?? [];
    const before = own.slice(own.indexOf(entry) + 1).reverse();
    for (const other of before.slice(0, MAX_OWN_ENTRIES)) {
      if (play.isWaiting(other) && !this.isKeptOut(other))
        this.turns.push({
          entry: other,
          count: play.leftOf(other),
          rule: play.line.precedence(other, entry).rule,
        });
      if (play.isPauseDue()) yield;
    }
    const isAlone = [...queues.values()].every((queue) => queue === own || queue.length === 0);
    return isAlone && before.length <= MAX_OWN_ENTRIES && !this.rivals.isSpent;
  }
}

export function* aheadOf(inquiry: Inquiry, entry: Entry): Sliced<Ahead> {
  const emptied =
    entry.requestClass.group === undefined ? yield* inquiry.emptiedFor(entry.pending.owner) : [];
  const ahead = new TurnsAhead(inquiry, entry, new Rivals(inquiry, entry, emptied));
  const isCutShort = !(yield* ahead.run());
  return { turns: ahead.turns, isCutShort };
}
