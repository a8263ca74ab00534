/**
 * The search knows nothing of Kubernetes. Every rule but `matchAttribute` becomes a numbered supply that
 * offers draw on: a device has a thousand thousandths, a counter or a capacity has its amount, and each
 * value of a `distinctAttribute` has one unit.
 */
export interface Draw {
  readonly supply: number;
  /** Supplies of one sort, such as all devices or every GPU's memory. An offer draws once on a family. */
  readonly family: number;
  readonly amount: bigint;
}

/** The family of the devices themselves. */
export const DEVICES = 0;

/** One device, as one need could take it. */
export interface Offer {
  readonly device: number;
  /** Whether taking it leaves nothing of the device for another offer. */
  readonly exclusive: boolean;
  readonly draws: readonly Draw[];
  /** What the first to take a shared device pays for all who share it. */
  readonly opening: readonly Draw[];
  /** Its attribute's value for each of the need's `matches`. */
  readonly values: readonly number[];
}

export interface Need {
  /** The request that it stands for. */
  readonly id: number;
  readonly count: number;
  readonly offers: readonly Offer[];
  /** The `matchAttribute` constraints on it whose value is not chosen yet. */
  readonly matches: readonly number[];
}

/** What is still needed, and what is left of each supply. */
export interface State {
  readonly needs: readonly Need[];
  readonly left: readonly bigint[];
}

export interface Choice {
  readonly need: number;
  readonly device: number;
}

export function sizeOf({ needs }: State): number {
  return needs.reduce((sum, need) => sum + need.offers.length * (1 + (need.offers[0]?.draws.length ?? 0)), 1);
}

export function pay(left: bigint[], draws: readonly Draw[]): void {
  for (const { supply, amount } of draws) left[supply] = (left[supply] ?? 0n) - amount;
}

export function affordable(left: readonly bigint[], { draws, opening }: Offer): boolean {
  const covered = ({ supply, amount }: Draw): boolean => amount <= (left[supply] ?? 0n);
  return draws.every(covered) && opening.every(covered);
}

/** For each device, an offer that draws only what every one of its offers does. */
export function leastOf(offers: readonly Offer[]): Offer[] {
  const least = new Map<number, Offer>();
  for (const offer of offers) {
    const known = least.get(offer.device);
    const draws = known?.draws.flatMap((draw) => {
      const other = offer.draws.find(({ supply }) => supply === draw.supply);
      return other ? [other.amount < draw.amount ? other : draw] : [];
    });
    least.set(offer.device, draws ? { ...offer, draws } : offer);
  }
  return [...least.values()];
}

/** The state after `taker` is given `offer`. */
export function take({ needs, left: before }: State, taker: Need, offer: Offer): State {
  const left = [...before];
  pay(left, offer.draws);
  pay(left, offer.opening);
  const opened = (other: Offer): Offer => (other.device === offer.device ? { ...other, opening: [] } : other);
  const rest = needs.map((need) => {
    const offers = offer.opening.length > 0 ? need.offers.map(opened) : need.offers;
    const open = offers.filter(
      (it) => affordable(left, it) && (need !== taker || it.device !== offer.device),
    );
    return { ...need, count: need.count - Number(need === taker), offers: open };
  });
  return { needs: rest.filter(({ count }) => count > 0), left };
}

/** The state after a `matchAttribute` constraint is given its value. */
export function bind({ needs, left }: State, match: number, value: number): State {
  const narrowed = needs.map((need) => {
    const at = need.matches.indexOf(match);
    if (at < 0) return need;
    const offers = need.offers
      .filter(({ values }) => values[at] === value)
      .map((offer) => ({ ...offer, values: offer.values.toSpliced(at, 1) }));
    return { ...need, offers, matches: need.matches.toSpliced(at, 1) };
  });
  return { needs: narrowed, left };
}

/** Gives each distinct key the next number. */
export class Numbering<Key> {
  private readonly numbers = new Map<Key, number>();

  of(key: Key): number {
    const number = this.numbers.get(key) ?? this.numbers.size;
    this.numbers.set(key, number);
    return number;
  }
}

export function append<Key, Item>(lists: Map<Key, Item[]>, key: Key, item: Item): void {
  const list = lists.get(key);
  if (list) list.push(item);
  else lists.set(key, [item]);
}
