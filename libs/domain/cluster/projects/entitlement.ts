/**
 * What each account would hold if the cluster were divided anew among all that runs and waits. It is only shown; the
 * line decides by standing, which also counts the past.
 *
 * Siblings fill like vessels under one rising level: each gets its weight times the level as its dominant share, until
 * it has all that it asks for, or a resource that it needs runs out. A parent asks for the sum of what its children
 * would get within its limit. That sum hides who needs what, so when a resource runs out, the work
 * that needs it drops out and the rest asks again. Guarantees are filled first in the same way, the deepest first.
 *
 * The functions yield often, so that whoever drives them can do other work in between.
 */
import { addAmounts, amountIn, type Amounts, modelOf } from './amounts.js';
import { dominantShare } from './quotas.js';

export interface Sharer {
  readonly weight: number;
  readonly guarantee: Amounts;
  readonly limit: Amounts;
  readonly children: readonly Sharer[];
  /** The resources of each are of use only together, and in its proportions. */
  readonly demands: Iterable<Amounts>;
  readonly entitled: Map<string, number>;
}

/** A sharer that has demand, or one of its demands. */
interface Node extends Omit<Sharer, 'children' | 'demands'> {
  readonly children: readonly Node[];
  readonly demand?: Amounts;
  /** More than one demand is under it. */
  readonly isMixed?: boolean;
  /** What it could take on top of `entitled`, in this pass. */
  ask: Amounts;
}

/** What the nodes above say about who may ask. */
interface Scope {
  /** How far below the guarantees lie that are being filled. Absent once all are. */
  readonly levels: number | undefined;
  /** The one of those that is above. */
  readonly guarantee: Amounts;
  /** The resources that have run out, in the cluster or under a limit. */
  readonly spent: readonly string[];
}

type Steps<Result = void> = Generator<void, Result, void>;

const NONE: Amounts = new Map();
/** A resource has run out when only this part of it is left: at first, and at last. */
const TRACE = 1e-6;
const LARGEST_TRACE = 0.01;
const ROUNDING = 1e-9;
/** Each resource that runs out takes one pass. These are for what a parent was given and could not use. */
const SPARE_PASSES = 24;
/** Weights span 24 powers of ten, so the level is searched by its logarithm. */
const LOG_LEVEL_RANGE = 80;
const HALVINGS = 48;

const scaled = (amounts: Amounts, times: number): Amounts =>
  times === 1 ? amounts : addAmounts(new Map(), amounts, times);

/** Of each bound, what is left. */
function roomWithin(used: Amounts, ...bounds: Amounts[]): Amounts {
  const room = new Map<string, number>();
  for (const [resource, bound] of bounds.flatMap((amounts) => [...amounts]))
    room.set(
      resource,
      Math.min(room.get(resource) ?? Infinity, Math.max(0, bound - amountIn(used, resource))),
    );
  return room;
}

/** A model in a bound stands for all that match it, and so must the amount that goes with it. */
function asBounds(amounts: Amounts): Amounts {
  return new Map([...amounts.keys()].map((resource) => [resource, amountIn(amounts, resource)]));
}

class Division {
  /** The levels of the tree that have a guarantee. */
  private readonly guaranteeDepths = new Set<number>();
  private readonly bounds: Amounts;
  private trace = TRACE;

  constructor(readonly capacity: Amounts) {
    this.bounds = asBounds(capacity);
  }

  *run(top: Sharer): Steps {
    const root = yield* this.nodeOf(top, 0);
    if (!root) return;
    for (const depth of [...this.guaranteeDepths].sort((a, b) => b - a)) yield* this.passes(root, depth);
    yield* this.passes(root);
  }

  private *nodeOf(sharer: Sharer, depth: number): Steps<Node | undefined> {
    const children: Node[] = [];
    for (const child of sharer.children) {
      const node = yield* this.nodeOf(child, depth + 1);
      if (node) children.push(node);
    }
    for (const demand of sharer.demands)
      children.push({
        weight: 1,
        guarantee: NONE,
        limit: NONE,
        entitled: new Map(),
        children: [],
        demand,
        ask: NONE,
      });
    yield;
    if (children.length === 0) return undefined;
    const { weight, guarantee, limit, entitled } = sharer;
    if (guarantee.size > 0) this.guaranteeDepths.add(depth);
    const isMixed = children.length > 1 || children[0]?.isMixed;
    return {
      weight,
      guarantee,
      limit: this.withModelsInTotal(limit),
      entitled,
      children,
      isMixed,
      ask: NONE,
    };
  }

  /** Work that takes any GPU cannot have those that the limits of their models keep from it. */
  private withModelsInTotal(limit: Amounts): Amounts {
    let barred = 0;
    for (const [resource, most] of limit)
      if (modelOf(resource)) barred += Math.max(0, amountIn(this.capacity, resource) - most);
    if (barred === 0) return limit;
    const left = Math.max(0, amountIn(this.capacity, 'gpu') - barred);
    return new Map(limit).set('gpu', Math.min(left, limit.get('gpu') ?? Infinity));
  }

  /** With `levels`, only for the work that the guarantees so far below the root cover. */
  private *passes(root: Node, levels?: number): Steps {
    for (let pass = 0; pass < this.capacity.size + SPARE_PASSES; pass++) {
      // What parents hand back shrinks from pass to pass, but may never reach zero.
      this.trace = Math.min(TRACE * 2 ** pass, LARGEST_TRACE);
      const room = roomWithin(root.entitled, this.bounds);
      yield* this.ask(root, { levels, guarantee: NONE, spent: this.spentOf(root, room) });
      const given = yield* this.grant(root, room, true);
      if (dominantShare(this, (resource) => given.get(resource) ?? 0) < ROUNDING) return;
    }
  }

  private spentOf({ entitled }: Node, room: Amounts): string[] {
    return [...room].flatMap(([resource, left]) =>
      left <= this.trace * amountIn(entitled, resource) ? resource : [],
    );
  }

  private *ask(node: Node, { levels, guarantee, spent }: Scope): Steps {
    const { demand, entitled, limit } = node;
    node.ask = NONE;
    if (demand) {
      const needs = (resource: string): boolean => amountIn(demand, resource) > 0;
      if (levels !== undefined && ![...guarantee.keys()].some(needs)) return;
      if (spent.some(needs) || [...demand.keys()].some((it) => !this.capacity.has(it))) return;
      const [[resource, amount] = ['', 1]] = demand;
      const unserved = 1 - (entitled.get(resource) ?? 0) / amount;
      if (unserved > ROUNDING) node.ask = scaled(demand, unserved);
      return;
    }
    const own = levels === 0 ? node.guarantee : NONE;
    if (levels === 0 && own.size === 0) return;
    const room = limit.size + own.size > 0 ? roomWithin(entitled, limit, own) : NONE;
    const below = {
      levels: levels === undefined ? undefined : levels - 1,
      guarantee: levels === 0 ? own : guarantee,
      spent: room.size > 0 ? [...spent, ...this.spentOf(node, room)] : spent,
    };
    for (const child of node.children) yield* this.ask(child, below);
    yield* this.cut(node, room);
  }

  /**
   * Makes its ask the sum of its children's, within the room. A sum of unlike demands is not cut in proportion: else a
   * limit on GPUs would also hold back the work in it that needs none.
   */
  private *cut(node: Node, room: Amounts): Steps {
    const fractions = yield* this.fill(node.children, room);
    const sum = new Map<string, number>();
    for (const [at, child] of node.children.entries()) {
      const part = scaled(child.ask, fractions[at] ?? 0);
      if (child.isMixed && part !== child.ask)
        yield* this.cut(
          child,
          new Map([...room.keys()].map((resource) => [resource, amountIn(part, resource)])),
        );
      else child.ask = part;
      addAmounts(sum, child.ask);
      yield;
    }
    node.ask = sum;
  }

  /** Gives what it could use of the budget. */
  private *grant(node: Node, budget: Amounts, isRoot = false): Steps<Amounts> {
    const used = new Map(node.demand && budget);
    const asking = node.children.filter(({ ask }) => ask.size > 0);
    const room = isRoot ? budget : asBounds(budget);
    const fractions = yield* this.fill(asking, room, isRoot);
    const [taken, wanted] = [new Map<string, number>(), new Map<string, number>()];
    const parts = [];
    for (const [at, child] of asking.entries()) {
      const part = scaled(child.ask, fractions[at] ?? 0);
      const leeway = this.leewayOf(child, part);
      parts.push({ child, part, leeway });
      addAmounts(taken, part);
      addAmounts(wanted, leeway);
      yield;
    }
    const spare = roomWithin(taken, room);
    for (const { child, part, leeway } of parts) {
      const whole = new Map(part);
      for (const [resource, amount] of leeway) {
        const granted = Math.min(1, (spare.get(resource) ?? 0) / amountIn(wanted, resource));
        whole.set(resource, (part.get(resource) ?? 0) + amount * granted);
      }
      if (whole.size > 0) addAmounts(used, yield* this.grant(child, whole));
    }
    addAmounts(node.entitled, used);
    return used;
  }

  /**
   * What it could take beside its part, without a larger dominant share. The sum of unlike demands need not be served
   * in its own proportions: else a project's GPU jobs would get only as far as its endless queue for cores.
   */
  private leewayOf({ ask, entitled, isMixed }: Node, part: Amounts): Amounts {
    if (!isMixed || part === ask || part.size === 0) return NONE;
    const after = addAmounts(new Map(entitled), part);
    const share = dominantShare(this, (resource) => after.get(resource) ?? 0);
    const leeway = new Map<string, number>();
    for (const [resource, amount] of ask) {
      const most = modelOf(resource)
        ? Infinity
        : share * (this.capacity.get(resource) ?? 0) - (after.get(resource) ?? 0);
      const more = Math.min(most, amount - (part.get(resource) ?? 0));
      if (more > 0) leeway.set(resource, more);
    }
    return leeway;
  }

  /** The part of its ask that each sibling gets. With `once`, all stop when the first resource runs out. */
  private *fill(siblings: readonly Node[], budget: Amounts, once = false): Steps<number[]> {
    const fractions = siblings.map(() => 1);
    if (budget.size === 0 || siblings.length === 0) return fractions;
    const pools = [...budget].map(([resource, room]) => ({
      room,
      asks: siblings.map(({ ask }) => amountIn(ask, resource)),
    }));
    const overdrawnBy = (some: readonly number[]): typeof pools =>
      pools.filter(
        ({ room, asks }) =>
          some.reduce((sum, at) => sum + (fractions[at] ?? 0) * (asks[at] ?? 0), 0) > room * (1 + ROUNDING),
      );
    const all = [...siblings.keys()];
    if (overdrawnBy(all).length === 0) return fractions;

    if (all.length === 1)
      return [Math.min(...overdrawnBy(all).map(({ room, asks: [ask = 1] }) => room / ask))];

    fractions.fill(0);
    const raise = (some: readonly number[], logLevel: number): void => {
      const level = Math.exp(logLevel);
      for (const at of some) fractions[at] = this.fractionAt(siblings[at] as Node, level);
    };
    for (const isWeighted of [true, false])
      for (let rising = all.filter((at) => (siblings[at]?.weight !== 0) === isWeighted); rising.length > 0;) {
        let [low, high] = [-LOG_LEVEL_RANGE, LOG_LEVEL_RANGE];
        for (let halving = 0; halving < HALVINGS; halving++) {
          raise(rising, (low + high) / 2);
          if (overdrawnBy(rising).length > 0) high = (low + high) / 2;
          else low = (low + high) / 2;
          if (rising.length > 100) yield;
        }
        raise(rising, high);
        const spent = overdrawnBy(rising);
        raise(rising, low);
        if (once && spent.length > 0) return fractions;
        const goesOn = (at: number): boolean => spent.length > 0 && spent.every(({ asks }) => !asks[at]);
        for (const at of rising.filter((it) => !goesOn(it)))
          for (const pool of pools)
            pool.room = Math.max(0, pool.room - (fractions[at] ?? 0) * (pool.asks[at] ?? 0));
        rising = rising.filter(goesOn);
      }
    return fractions;
  }

  /** The part of its ask with which none of the resources in it passes the level. */
  private fractionAt({ ask, entitled, weight }: Node, level: number): number {
    let fraction = 1;
    for (const [resource, amount] of ask) {
      if (amount <= 0 || modelOf(resource)) continue;
      const allowed = level * (weight || 1) * (this.capacity.get(resource) ?? 0);
      fraction = Math.min(fraction, (allowed - (entitled.get(resource) ?? 0)) / amount);
    }
    return Math.max(0, fraction);
  }
}

/** Fills in `entitled` throughout the tree. */
export function divide(top: Sharer, capacity: Amounts): Steps {
  return new Division(capacity).run(top);
}
