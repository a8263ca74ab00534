import type { Meter } from '../stop.js';
import { guess } from './bounds.js';
import { firstFit } from './first-fit.js';
import { islandsCanHold } from './islands.js';
import { append, bind, type Choice, type Need, type Offer, sizeOf, type State, take } from './model.js';
import { kindsOf, shapeOf } from './symmetry.js';

const MAX_REMEMBERED_CHARACTERS = 16_000_000;

const spare = ({ offers, count }: Need): number => offers.length - count;

/** The `matchAttribute` constraint with the least choice, and the values that enough devices have. */
function tightestMatch({ needs }: State): { match: number; values: number[] } | undefined {
  const governed = new Map<number, Need[]>();
  for (const need of needs) for (const match of need.matches) append(governed, match, need);
  const options = [...governed].map(([match, members]) => {
    const plentiful = members.map(({ count, offers, matches }) => {
      const byValue = new Map<number, Offer[]>();
      for (const offer of offers) append(byValue, offer.values[matches.indexOf(match)], offer);
      return new Set([...byValue].filter(([, list]) => list.length >= count).map(([value]) => value));
    });
    const values = [...(plentiful[0] ?? [])].filter((value) => plentiful.every((set) => set.has(value)));
    return { match, values, count: members.reduce((sum, { count }) => sum + count, 0) };
  });
  return options.sort((a, b) => a.values.length - b.values.length || b.count - a.count)[0];
}

/** The need with the fewest offers to spare; of those, the one that takes most. */
function tightestNeed({ needs, left }: State): Need | undefined {
  const bulk = ({ offers }: Need): number =>
    (offers[0]?.draws ?? []).reduce((sum, it) => sum + Number(it.amount) / Number(left[it.supply]), 0);
  return needs.toSorted((a, b) => spare(a) - spare(b) || bulk(b) - bulk(a))[0];
}

/**
 * Trying devices one by one, as Kubernetes does, learns that 21 of 20 GPUs cannot be had only after every
 * ordering of the 20. Here each state is first bounded by counting and matching, which settles most
 * problems outright. What remains is split by the value of a matched attribute, and only then by kind of
 * device, and a state with the shape of one that failed is not searched again.
 */
export class Search {
  private readonly failed = new Set<string>();
  private rememberedCharacters = 0;

  constructor(private readonly meter: Meter) {}

  solve(state: State): Choice[] | undefined {
    this.meter.spend(20 + sizeOf(state));
    const tightestFirst = state.needs.toSorted((a, b) => spare(a) - spare(b));
    const greedy = firstFit({ ...state, needs: tightestFirst });
    if (greedy) return greedy;
    const guessed = guess(state, this.meter);
    if (!guessed || !islandsCanHold(state, this.meter)) return undefined;
    const matched = firstFit({ ...state, needs: guessed });
    if (matched) return matched;
    const split = tightestMatch(state);
    if (!split) return this.splitByKind(state);
    for (const value of split.values) {
      const bound = bind(state, split.match, value);
      const choices = this.solveOnce(bound, bound);
      if (choices) return choices;
    }
    return undefined;
  }

  private splitByKind(state: State): Choice[] | undefined {
    const taker = tightestNeed(state);
    if (!taker) return [];
    const useless = new Set<number>();
    for (const kind of kindsOf(state, taker)) {
      const [offer] = kind;
      if (!offer || taker.offers.length - useless.size < taker.count) break;
      const next = take(state, taker, offer);
      const needs = next.needs.map((need) =>
        need.id === taker.id
          ? { ...need, offers: need.offers.filter((it) => !useless.has(it.device)) }
          : need,
      );
      const choices = this.solveOnce(next, { ...next, needs });
      if (choices) return [{ need: taker.id, device: offer.device }, ...choices];
      for (const { device } of kind) useless.add(device);
    }
    return undefined;
  }

  /** `narrowed` is `state` without offers that are known to be in no solution. */
  private solveOnce(state: State, narrowed: State): Choice[] | undefined {
    const shapeNow = (): string => {
      this.meter.spend(2 * sizeOf(state));
      return shapeOf(state);
    };
    const known = this.failed.size > 0 ? shapeNow() : undefined;
    if (known !== undefined && this.failed.has(known)) return undefined;
    const choices = this.solve(narrowed);
    if (!choices) this.remember(known ?? shapeNow());
    return choices;
  }

  private remember(shape: string): void {
    this.rememberedCharacters += shape.length;
    if (this.rememberedCharacters > MAX_REMEMBERED_CHARACTERS) {
      this.failed.clear();
      this.rememberedCharacters = shape.length;
    }
    this.failed.add(shape);
  }
}
