/**
 * The order of the line.
 *
 * One owner's work has a fixed order: repairs, then priority, then age. Between owners the order moves, with what each
 * holds and has used. Two pieces of work are compared where their paths in the tree of accounts part, by the standing
 * of those two accounts. So a project with a thousand owners gets no more than one with a single owner.
 *
 * By standing alone, a wide job of a heavy user can wait for weeks. So work that has waited long is overdue, and goes
 * first in its project. That must not turn an old backlog into first come, first served, so it lasts only while the
 * owner is getting little. Across projects, where it would bend the weights, each owner has one such turn a week.
 */
import type { Cluster } from '../cluster.js';
import { amountIn, type Amounts, amountsOfRequest, modelOf } from '../projects/amounts.js';
import { committedOf, dominantShare, guarantorOf } from '../projects/quotas.js';
import { type Account, Assumed, pathOf } from '../projects/shares.js';
import type { Pending } from './pending.js';

const OVERDUE_MS = 36 * 3_600_000;
export const STARVED_MS = 7 * 24 * 3_600_000;
/** What an account holds counts as if it went on for this part of a half-life: an hour, by default. */
const HOLDING_HALF_LIVES = 1 / 24;

/** `easy` is first come, first served, for comparison with other schedulers. */
export type Policy = 'fair' | 'easy';

export interface Waiting {
  readonly pending: Pending;
  readonly sinceMs: number;
}

/** In the order in which they are asked. */
export type OrderRule =
  'repair' | 'urgent' | 'guarantee' | 'project-share' | 'overdue' | 'priority' | 'owner-share' | 'age';

export interface Precedence {
  readonly rule: OrderRule;
  /** Negative when the first goes first. */
  readonly order: number;
}

/** One owner's order. It reads only what never changes in a `Pending`. Negative when `a` goes first. */
export function comparePending(a: Pending, b: Pending): number {
  if (a.isRepair !== b.isRepair) return a.isRepair ? -1 : 1;
  if (a.priority !== b.priority && !a.isRepair) return b.priority - a.priority;
  return a.position - b.position;
}

/** The accounts at which the paths of two different owners part. */
export function partingOf(a: Account, b: Account): [Account, Account] {
  for (let mine: Account | undefined = a; mine; mine = mine.parent)
    for (let theirs: Account | undefined = b; theirs; theirs = theirs.parent)
      if (mine.parent === theirs.parent) return [mine, theirs];
  return [a, b];
}

/** The priority of work that has the right to go before other projects', or else 0. */
export function urgencyOf({ shares }: Cluster, project: string, priority: number): number {
  return priority > 0 && priority >= shares.tree.urgentPriorityOf(project) ? priority : 0;
}

const needs = new WeakMap<Pending, Amounts>();

export function needOfPending(pending: Pending): Amounts {
  const need = needs.get(pending) ?? amountsOfRequest(pending.request);
  needs.set(pending, need);
  return need;
}

/** The project whose guarantee could cover the work. Work that takes any GPU may take one of a guaranteed model. */
export function guarantorFor(pending: Pending, assumed?: Assumed): Account | undefined {
  const { account } = pending.owner;
  const need = needOfPending(pending);
  const plain = guarantorOf(account, need, assumed);
  if (plain || !need.has('gpu') || pending.request.demands.some(({ gpu }) => gpu?.models)) return plain;
  for (const resource of pathOf(account).flatMap(({ guarantee }) => [...guarantee.keys()])) {
    const guarantor =
      modelOf(resource) && guarantorOf(account, new Map(need).set(resource, amountIn(need, 'gpu')), assumed);
    if (guarantor) return guarantor;
  }
  return undefined;
}

export interface LineOptions {
  readonly policy?: Policy;
  /** It serves a question and no plan, so it leaves no mark on reservations. */
  readonly isInquiry?: boolean;
  /** How many owners in the project have work that has waited since before this time. */
  readonly ownersWaiting?: (project: string, beforeMs: number) => number;
  /** When the owner last had work placed that had waited for `STARVED_MS`. */
  readonly lastLateStartOf?: (owner: Account) => number;
}

/** The order at one moment, and as placements that are assumed change it. */
export class Line {
  readonly assumed = new Assumed();
  private readonly standings = new Map<Account, number>();
  private readonly meanUses = new Map<string, number>();
  private readonly plenty = new Map<Account, readonly string[]>();
  private readonly overdueOwners = new Map<string, number>();

  constructor(
    readonly cluster: Cluster,
    readonly nowMs: number,
    private readonly options: LineOptions = {},
  ) {}

  get policy(): Policy {
    return this.options.policy ?? 'fair';
  }

  get isInquiry(): boolean {
    return !!this.options.isInquiry;
  }

  assume(owner: Account, amounts: Amounts, times = 1): void {
    this.assumed.add(owner, amounts, times);
    for (let at: Account | undefined = owner; at; at = at.parent) this.standings.delete(at);
  }

  /** Its dominant share of recent use and of what it holds, before its weight. */
  standingOf(account: Account): number {
    const known = this.standings.get(account);
    if (known !== undefined) return known;
    const { shares } = this.cluster;
    const holdingMs = shares.halfLifeMs * HOLDING_HALF_LIVES;
    const standing = dominantShare(
      shares,
      (resource) =>
        shares.recentOf(account, resource, this.nowMs) +
        holdingMs * committedOf(account, resource, this.assumed),
    );
    this.standings.set(account, standing);
    return standing;
  }

  /** Of siblings. Negative when `a` is further below its share. */
  compareAccounts(a: Account, b: Account): number {
    return (
      Number(a.weight === 0) - Number(b.weight === 0) ||
      this.standingOf(a) / (a.weight || 1) - this.standingOf(b) / (b.weight || 1) ||
      a.position - b.position
    );
  }

  readonly compare = (a: Waiting, b: Waiting): number => this.precedence(a, b).order;

  /** Which of the two goes first, and by which rule. */
  precedence(a: Waiting, b: Waiting): Precedence {
    const { pending: x } = a;
    const { pending: y } = b;
    const byAge = x.position - y.position;
    if (x.isRepair || y.isRepair) return { rule: 'repair', order: comparePending(x, y) };
    if (this.policy === 'easy') return { rule: 'age', order: byAge };
    const { account: mine } = x.owner;
    const { account: theirs } = y.owner;
    const byPriority = y.priority - x.priority;
    if (mine === theirs)
      return byPriority ? { rule: 'priority', order: byPriority } : { rule: 'age', order: byAge };
    const urgency =
      urgencyOf(this.cluster, theirs.project, y.priority) - urgencyOf(this.cluster, mine.project, x.priority);
    if (urgency) return { rule: 'urgent', order: urgency };
    const isAcross = mine.parent !== theirs.parent;
    const guarantee = isAcross
      ? Number(this.isGuaranteed(y, mine)) - Number(this.isGuaranteed(x, theirs))
      : 0;
    if (guarantee) return { rule: 'guarantee', order: guarantee };
    const starved = this.isStarved(a);
    const otherStarved = this.isStarved(b);
    if (starved || otherStarved)
      return { rule: 'overdue', order: Number(otherStarved) - Number(starved) || byAge };
    if (isAcross)
      return { rule: 'project-share', order: this.compareAccounts(...partingOf(mine, theirs)) || byAge };
    const [late, otherLate] = [this.isOverdue(a), this.isOverdue(b)];
    if (late || otherLate) return { rule: 'overdue', order: Number(otherLate) - Number(late) || byAge };
    if (byPriority) return { rule: 'priority', order: byPriority };
    return { rule: 'owner-share', order: this.compareAccounts(mine, theirs) || byAge };
  }

  /** A guarantee that is over both does not tell them apart. */
  private isGuaranteed(pending: Pending, other: Account): boolean {
    const guarantor = this.cluster.shares.guaranteed.size > 0 && guarantorFor(pending, this.assumed);
    return !!guarantor && !pathOf(other).includes(guarantor);
  }

  private isStarved({ pending: { owner }, sinceMs }: Waiting): boolean {
    if (this.nowMs - sinceMs < STARVED_MS || this.assumed.of(owner.account)) return false;
    return this.nowMs - (this.options.lastLateStartOf?.(owner.account) ?? 0) >= STARVED_MS;
  }

  /** While its owner holds no more than it needs, and has had little of what it needs. */
  private isOverdue({ pending, sinceMs }: Waiting): boolean {
    if (this.nowMs - sinceMs < OVERDUE_MS) return false;
    const { account } = pending.owner;
    const need = needOfPending(pending);
    for (const resource of this.plentyOf(account)) if (need.has(resource)) return false;
    const { shares } = this.cluster;
    const held = dominantShare(shares, (resource) => committedOf(account, resource, this.assumed));
    return held <= dominantShare(shares, (resource) => amountIn(need, resource));
  }

  /** The resources of which the owner has had more than an equal part, among those whose work has waited as long. */
  private plentyOf(owner: Account): readonly string[] {
    const known = this.plenty.get(owner);
    if (known) return known;
    const { project, parent = owner } = owner;
    const owners =
      this.overdueOwners.get(project) ?? this.options.ownersWaiting?.(project, this.nowMs - OVERDUE_MS) ?? 0;
    this.overdueOwners.set(project, owners);
    const plenty = [...this.cluster.shares.capacity.keys()].filter(
      (resource) =>
        modelOf(resource) === undefined &&
        this.meanUseOf(owner, resource) * Math.max(2, owners) > this.availableTo(parent, resource),
    );
    this.plenty.set(owner, plenty);
    return plenty;
  }

  private meanUseOf(account: Account, resource: string): number {
    return this.cluster.shares.meanUseOf(account, resource, this.nowMs);
  }

  /** What other projects have lately left to a project's own work, within its limits. */
  private availableTo(own: Account, resource: string): number {
    const { shares } = this.cluster;
    const used =
      this.meanUses.get(resource) ??
      [...shares.all()].reduce((sum, top) => sum + (top.parent ? 0 : this.meanUseOf(top, resource)), 0);
    this.meanUses.set(resource, used);
    const unused = Math.max(0, amountIn(shares.capacity, resource) - used);
    const limits = pathOf(own).map(({ limit }) => limit.get(resource) ?? Infinity);
    return Math.min(unused + this.meanUseOf(own, resource), ...limits);
  }
}
