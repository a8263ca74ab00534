/**
 * Keeps room, as it frees, for work that smaller work would otherwise overtake for ever; and lends it out meanwhile.
 *
 * Passing over what does not fit keeps nodes busy, but small tasks would then take each core as it frees, and a gang
 * would never start. So work whose subqueue has not been served for a while is starving, and gets a reservation: it is
 * placed on paper, at the first time by which enough running tasks will have ended. What it takes there, less what
 * those tasks will give back, is hidden from the work that the policy says it binds. Work that will have ended by that
 * time may use it all the same, and so may preemptible work. Choosing looks at every node, so it is done in reviews,
 * each followed by a pause in proportion to its cost. Reservations are in no event: a new scheduler chooses anew.
 */
import {
  amountIn,
  type Amounts,
  type Assumed,
  type Bundle,
  type Cluster,
  type Excess,
  gateOf,
  guarantorFor,
  isPreemptible,
  limitsOn,
  type Line,
  needOfPending,
  type Policy,
  urgencyOf,
  wasPreempted,
} from '../../cluster/index.js';
import { addTo, type NodeInfo, type Placement } from '../../fit/index.js';
import type { NodeCache, NodeChanges } from '../nodes/node-cache.js';
import { type Entry, firstTaskOf, type RequestClass, type Subqueue, waitingSinceMs } from '../queue/entry.js';
import type { SchedulingQueue } from '../queue/queue.js';
import { limitedAccountsOf, type Reservation, ReservationTable } from './reservation.js';
import { Review } from './review.js';
import { keepsAsMuch, leftNow, returningOn } from './room.js';

const MAX_ON_NODES: Record<Policy, number> = { fair: 8, easy: 1 };
const PAUSED_LOOKS_PER_MS = 10;
/** A subqueue costs a review this much of a look at a node. */
const SUBQUEUE_LOOKS = 0.2;

/** The reservations on nodes that keep room from some work. */
export interface Binding {
  readonly reservations: readonly Reservation[];
  readonly byAll: boolean;
  /** Absent when there are none. */
  readonly unreserved: ((node: NodeInfo) => NodeInfo) | undefined;
}

const UNBOUND: Binding = { reservations: [], byAll: false, unreserved: undefined };

export class Reservations {
  reviewAtMs = Infinity;
  private table = new ReservationTable();
  private pausedUntilMs = 0;
  /** Until nodes come, go or change. */
  private couldFit = new WeakMap<RequestClass, boolean>();
  /** The wait in which a review has seen the entry starve, by its beginning. */
  private readonly reviewed = new WeakMap<Entry, number>();
  /** When a guess that has kept work out runs out. */
  private guessEndsAtMs = Infinity;
  private anyStarving = false;

  constructor(
    private readonly cluster: Cluster,
    private readonly nodes: NodeCache,
    private readonly queue: SchedulingQueue,
    private readonly options: {
      readonly policy: Policy;
      readonly holdAfterMs: number;
      readonly paced: boolean;
    },
  ) {}

  of(subqueue: Subqueue): Reservation | undefined {
    return this.table.bySubqueue.get(subqueue);
  }

  /** In their order. */
  all(): Reservation[] {
    return [...this.table.bySubqueue.values()];
  }

  against(entry: Entry, line: Line): Binding {
    const { onNodes } = this.table;
    return onNodes.length === 0
      ? UNBOUND
      : this.bindingOf(onNodes.filter((it) => this.keepsFrom(it, entry, line)));
  }

  /** Those that go before the entry and may want the same room, in their order, whether or not it would fit their gaps. */
  before(entry: Entry, line: Line): Reservation[] {
    const rivals = [...new Set(this.table.rivalsOf(entry))];
    return rivals.filter((it) => this.table.binds(it, entry, line)).sort((a, b) => a.rank - b.rank);
  }

  /** Whether the entry has a reservation that goes before the other. */
  isReservedBefore(entry: Entry, other: Entry, line: Line): boolean {
    const own = this.of(entry.subqueue);
    return own?.entry === entry && this.table.binds(own, other, line);
  }

  /** Without the reservations whose work could preempt the entry in time. Undefined if there are none. */
  asFiller({ pending }: Entry, { reservations }: Binding, { nowMs }: Line): Binding | undefined {
    if (!isPreemptible(pending.owner) || urgencyOf(this.cluster, pending.owner.project, pending.priority) > 0)
      return undefined;
    const evictableAtMs = nowMs + this.cluster.rules.minRunMs;
    const firm = reservations.filter(
      ({ entry, atMs, isGuess }) =>
        (!isGuess && evictableAtMs >= atMs) ||
        entry.pending.owner === pending.owner ||
        wasPreempted(entry.pending.owner, firstTaskOf(entry)),
    );
    return firm.length < reservations.length ? this.bindingOf(firm) : undefined;
  }

  bundlesKeptFrom(entry: Entry, line: Line): ReadonlySet<Bundle> | undefined {
    const [reservation] = this.table.rivalsOf(entry);
    return reservation && this.keepsFrom(reservation, entry, line) ? reservation.bundles : undefined;
  }

  /** The limit that the entry would pass, beside what the plan has placed and what is reserved under it. With `taken`, once all victims are gone. */
  excessOf(
    entry: Entry,
    need: Amounts,
    line: Line,
    taken?: Assumed,
  ): (Excess & { reserved: number }) | undefined {
    for (const limit of limitsOn(
      entry.subqueue.account,
      need,
      taken ?? line.assumed,
      taken && 'after-victims',
    )) {
      const left = limit.limit - limit.held - limit.needed;
      if (left < 0) return { ...limit, reserved: 0 };
      const reserved = (this.table.byAccount.get(limit.account) ?? [])
        .filter((reservation) => this.keepsFrom(reservation, entry, line))
        .reduce((sum, { entry: { pending } }) => sum + amountIn(needOfPending(pending), limit.resource), 0);
      if (left < reserved) return { ...limit, reserved };
    }
    return undefined;
  }

  /** In the plan that is being made. */
  placed(entry: Entry, placements: readonly Placement[], line: Line, isFiller: boolean): void {
    const { pending, subqueue } = entry;
    if (this.table.bySubqueue.has(subqueue)) this.reviewAfter(line.nowMs);
    const goneAtMs = line.nowMs + Math.min(pending.runMs, isFiller ? this.cluster.rules.minRunMs : Infinity);
    for (const reservation of this.table.onNodes)
      for (const [at, { node, bundle }] of placements.entries()) {
        const [returning, demand] = [reservation.nodes.get(node)?.returning, pending.request.demands[at]];
        if (!returning || !demand) continue;
        if (goneAtMs <= reservation.atMs) {
          returning.tasks++;
          if (bundle === undefined) addTo(returning.resources, demand);
        } else if (!this.table.binds(reservation, entry, line)) this.reviewAfter(line.nowMs);
      }
  }

  blocked(entry: Entry, line: Line): void {
    for (const reservation of this.table.rivalsOf(entry)) {
      // A guess moves on with its period, and then this work may fit the gap, or the reservation may go.
      const mayChange =
        entry.pending.runMs < Infinity ||
        reservation.nodes.size === 0 ||
        (!reservation.isStalled && !!guarantorFor(entry.pending, line.assumed));
      if (reservation.isGuess && mayChange && this.keepsFrom(reservation, entry, line))
        this.guessEndsAtMs = Math.min(this.guessEndsAtMs, reservation.departures.horizonMs);
    }
    this.reviewAfter(this.guessEndsAtMs);
    if (this.reviewed.get(entry) === waitingSinceMs(entry) || !this.mayReserve(entry)) return;
    this.anyStarving = true;
    if (!this.isOutranked(entry, line)) this.reviewAfter(this.starvesAtMs(entry));
  }

  reviewAfter(atMs: number): void {
    this.reviewAtMs = Math.min(this.reviewAtMs, Math.max(atMs, this.pausedUntilMs));
  }

  /** Brings the reservations up to date, and adds to `changes` where less may be reserved than before. */
  review(changes: NodeChanges, line: Line): void {
    const { nowMs } = line;
    const before = this.table;
    const valid = [...before.bySubqueue.values()].filter(
      ({ entry }) => !entry.gone && entry.gate === undefined && nowMs >= this.starvesAtMs(entry),
    );
    if (valid.length < before.bySubqueue.size) this.table = new ReservationTable(valid);
    if (changes.layout) this.couldFit = new WeakMap();
    if (changes.layout || (this.anyStarving && changes.freed.size > 0) || this.table !== before)
      this.reviewAfter(nowMs);
    if (nowMs >= this.reviewAtMs) this.choose(line);
    else this.recount(changes.freed);
    if (this.table !== before) this.announce(before, changes);
  }

  /** A task that has ended gives nothing more back. */
  private recount(freed: ReadonlySet<string>): void {
    for (const { nodes, departures, atMs } of this.table.onNodes)
      for (const name of freed) {
        const room = nodes.get(name);
        if (room) room.returning = returningOn(this.cluster.nodes.get(name), departures, atMs);
      }
  }

  private choose(line: Line): void {
    const { cluster, queue, table, couldFit, options } = this;
    const { nowMs } = line;
    const starving: Entry[] = [];
    if (this.guessEndsAtMs <= nowMs) this.guessEndsAtMs = Infinity;
    this.reviewAtMs = this.guessEndsAtMs;
    for (const {
      entries: { first },
    } of new Set([...queue.stuck, ...table.bySubqueue.keys()])) {
      if (!first || !this.mayReserve(first)) continue;
      if (nowMs >= this.starvesAtMs(first)) starving.push(first);
      else this.reviewAtMs = Math.min(this.reviewAtMs, this.starvesAtMs(first));
    }
    const maxOnNodes = MAX_ON_NODES[options.policy];
    const review = new Review({
      cluster,
      present: this.nodes.all,
      hasExclusive: this.nodes.hasExclusive,
      line,
      holdAfterMs: options.holdAfterMs,
      maxOnNodes,
      previous: table,
      couldFit,
    });
    for (const entry of starving.sort(line.compare)) {
      this.reviewed.set(entry, waitingSinceMs(entry));
      review.consider(entry);
    }
    this.table = review.table;
    this.anyStarving = starving.length > 0;
    const looks = review.looks + queue.stuck.size * SUBQUEUE_LOOKS;
    this.pausedUntilMs = nowMs + (options.paced ? Math.floor(looks / PAUSED_LOOKS_PER_MS) : 0);
    this.reviewAtMs = Math.max(review.isCutShort ? nowMs + 1 : this.reviewAtMs, this.pausedUntilMs);
  }

  private announce(before: ReservationTable, changes: NodeChanges): void {
    for (const [subqueue, old] of before.bySubqueue) {
      const now = this.of(subqueue);
      const isAsLong = now?.entry === old.entry && now.atMs <= old.atMs;
      for (const [node, room] of old.nodes) {
        this.nodes.rankAgain(node);
        if (!isAsLong || !keepsAsMuch(now.nodes.get(node), room)) changes.freed.add(node);
      }
      for (const bundle of old.bundles)
        if (!isAsLong || !now.bundles.has(bundle)) changes.groups.add(bundle.group.name);
      if (!isAsLong) for (const account of limitedAccountsOf(old.entry)) changes.relieved.add(account);
    }
    for (const [subqueue, { nodes, rank }] of this.table.bySubqueue) {
      for (const node of nodes.keys()) this.nodes.rankAgain(node);
      // It is no longer bound by those that now come after it.
      if (rank < (before.bySubqueue.get(subqueue)?.rank ?? Infinity)) this.queue.wake(subqueue);
    }
  }

  private keepsFrom(reservation: Reservation, entry: Entry, line: Line): boolean {
    return this.table.binds(reservation, entry, line) && line.nowMs + entry.pending.runMs > reservation.atMs;
  }

  private bindingOf(reservations: readonly Reservation[]): Binding {
    if (reservations.length === 0) return UNBOUND;
    return {
      reservations,
      byAll: reservations.length === this.table.onNodes.length,
      unreserved: (node) =>
        leftNow(
          node,
          reservations.map(({ nodes }) => nodes.get(node.name)),
        ),
    };
  }

  /** Whether a review could give it nothing, since all the reservations that it could have go to work before it. */
  private isOutranked(entry: Entry, line: Line): boolean {
    const last = this.table.onNodes[MAX_ON_NODES[this.options.policy] - 1];
    const wantsOnlyNodes = entry.requestClass.group === undefined && limitedAccountsOf(entry).length === 0;
    return !!last && wantsOnlyNodes && line.compare(last.entry, entry) < 0;
  }

  private mayReserve({ pending, requestClass }: Entry): boolean {
    const { obstacle } = requestClass;
    return (
      obstacle !== 'too-large' &&
      obstacle !== 'devices-unknown' &&
      this.couldFit.get(requestClass) !== false &&
      gateOf(this.cluster, pending) === undefined
    );
  }

  private starvesAtMs(entry: Entry): number {
    return waitingSinceMs(entry) + this.options.holdAfterMs;
  }
}
