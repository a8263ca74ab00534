import { MAX_DEVICES_PER_CLAIM } from '#contracts';
import { AllocationError, type Option, type Setting } from './options.js';
import type { Request } from './requests.js';
import { type Choice, leastOf, type Need, Numbering } from './search/model.js';
import { Search } from './search/search.js';

const MAX_REMEMBERED = 100_000;

export interface Solution {
  /** For each request, the option that won. */
  readonly options: readonly Option[];
  readonly choices: readonly Choice[];
}

/** A need that can be met whenever any of the options can. */
function loosest({ options }: Request): Need {
  const needs = options.map(({ need }) => need);
  const [first] = needs;
  if (first && needs.length === 1) return first;
  const viable = needs.filter(({ count, offers }) => offers.length >= count);
  const matches = (first?.matches ?? []).filter((it) => needs.every((need) => need.matches.includes(it)));
  const offers = leastOf(
    viable.flatMap((need) =>
      need.offers.map((offer) => ({
        ...offer,
        values: matches.map((it) => offer.values[need.matches.indexOf(it)] ?? 0),
      })),
    ),
  );
  const count = viable.length > 0 ? Math.min(...viable.map((need) => need.count)) : 1;
  return { id: first?.id ?? 0, count, offers, matches };
}

const canFail = ({ options }: Request): boolean => options.some(({ failure, forced }) => failure ?? forced);

/**
 * Picks an option for each request: the best for the first request that leaves any solution, then for the
 * second, and so on. Later requests stand in at their loosest, so a doomed choice is seen at once.
 */
export class Alternatives {
  private readonly search: Search;
  private readonly standIns: readonly Need[];
  private readonly failed = new Set<string>();
  private readonly spellings = new Numbering<string>();
  private readonly likenesses = new WeakMap<Need, number>();

  constructor(
    private readonly setting: Setting,
    private readonly requests: readonly Request[],
  ) {
    this.search = new Search(setting.meter);
    this.standIns = requests.map(loosest);
  }

  solve(needs: readonly Need[]): Choice[] | undefined {
    return this.search.solve({ needs, left: this.setting.supplies.left });
  }

  best(chosen: readonly Option[] = []): Solution | undefined {
    const settled = [...chosen];
    for (const request of this.requests.slice(chosen.length)) {
      if (request.options.length > 1 || canFail(request)) break;
      settled.push(...request.options);
    }
    // Looking past a request that can fail would hide its error behind a later shortage.
    const horizon = this.requests.findIndex((request, at) => at >= settled.length && canFail(request));
    const ahead = this.standIns.slice(settled.length, horizon < 0 ? undefined : horizon);
    const needs = [...settled.map(({ need }) => need), ...ahead];
    const sizes = this.claimSizes(needs);
    if (sizes.some((size) => size > MAX_DEVICES_PER_CLAIM)) return undefined;
    const request = this.requests[settled.length];
    // Which of several like requests took which option makes no difference to those that follow.
    const key =
      request && `${settled.map(({ need }) => this.likeness(need)).sort()} ${sizes[request.claim ?? -1]}`;
    if (key && this.failed.has(key)) return undefined;
    const choices = this.solve(needs);
    if (!request) return choices && { options: settled, choices };
    for (const option of choices ? request.options : []) {
      const solution = this.attempt(settled, option);
      if (solution) return solution;
    }
    if (key && this.failed.size < MAX_REMEMBERED) this.failed.add(key);
    return undefined;
  }

  /** Kubernetes looks at devices in order and stops at the first error, so errors count only where it would. */
  private attempt(chosen: readonly Option[], option: Option): Solution | undefined {
    const { need, failure, forced, label } = option;
    const fits = (last: Need): boolean => this.solve([...chosen.map((it) => it.need), last]) !== undefined;
    if (forced && fits(forced.loose) && !fits(forced.strict))
      throw new AllocationError(`${label} asks for all devices, and they break a constraint of the claim`);
    if (!failure || !fits({ ...need, count: 1, offers: failure.offers, matches: [] }))
      return this.best([...chosen, option]);
    const offers = need.offers.filter(({ device }) => device < (failure.offers[0]?.device ?? 0));
    const solution = this.best([...chosen, { ...option, need: { ...need, offers } }]);
    if (solution) return solution;
    throw new AllocationError(failure.message);
  }

  private claimSizes(needs: readonly Need[]): number[] {
    const sizes = this.setting.problem.claims.map(() => 0);
    for (const { id, count } of needs) {
      const claim = this.requests[id]?.claim;
      if (claim !== undefined) sizes[claim] = (sizes[claim] ?? 0) + count;
    }
    return sizes;
  }

  private likeness(need: Need): number {
    let likeness = this.likenesses.get(need);
    if (likeness === undefined) {
      this.setting.meter.spend(need.offers.length);
      const offers = need.offers.map(
        ({ device, draws }) => `${device}(${draws.map((it) => [it.supply, it.amount])})`,
      );
      likeness = this.spellings.of(`${need.count} ${need.matches} ${offers}`);
      this.likenesses.set(need, likeness);
    }
    return likeness;
  }
}
