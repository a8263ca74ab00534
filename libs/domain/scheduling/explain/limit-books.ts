import {
  type Account,
  amountIn,
  type Amounts,
  amountsOf,
  type Excess,
  holdsRoom,
  limitsOn,
} from '../../cluster/index.js';
import type { Departures } from '../reservations/departures.js';
import { attemptsUnder } from '../reservations/under-limits.js';
import type { Effort } from './profile.js';
import { mapInSlices, type Sliced, sortInSlices } from './slices.js';

/** What is left under one limit, from `atMs` on. */
interface Allowance {
  atMs: number;
  left: number;
  /** What comes back later, the soonest last. */
  readonly returns: { readonly atMs: number; readonly amount: number }[];
}

/** What is left under limits over time. Under each, work is served in the order in which it is booked. */
export class LimitBooks {
  private readonly allowances = new Map<Account, Map<string, Allowance>>();

  constructor(
    private readonly departures: Departures,
    private readonly effort: Effort,
  ) {}

  /** Infinity while work with no known end is in the way. */
  *allowedAtMs(owner: Account, need: Amounts): Sliced<number> {
    let latestMs = this.departures.nowMs;
    for (const limit of limitsOn(owner, need)) {
      const allowance = yield* this.allowanceOf(limit);
      let { atMs, left } = allowance;
      for (let at = allowance.returns.length - 1; left < limit.needed && atMs < Infinity; at--) {
        const { atMs: backMs = Infinity, amount = 0 } = allowance.returns[at] ?? {};
        [atMs, left] = [Math.max(atMs, backMs), left + amount];
      }
      latestMs = Math.max(latestMs, atMs);
    }
    return latestMs;
  }

  *book(owner: Account, need: Amounts, untilMs: number): Sliced {
    for (const limit of limitsOn(owner, need)) {
      const allowance = yield* this.allowanceOf(limit);
      const { returns } = allowance;
      for (allowance.left -= limit.needed; allowance.left < 0 && returns.length > 0;) {
        const { atMs = 0, amount = 0 } = returns.pop() ?? {};
        [allowance.atMs, allowance.left] = [Math.max(allowance.atMs, atMs), allowance.left + amount];
      }
      const at = returns.findIndex(({ atMs }) => atMs <= untilMs);
      if (untilMs < Infinity)
        returns.splice(at < 0 ? returns.length : at, 0, { atMs: untilMs, amount: limit.needed });
      this.effort.steps += returns.length / 1000;
    }
  }

  private *allowanceOf({ account, resource, limit, held }: Excess): Sliced<Allowance> {
    const ofAccount = this.allowances.get(account) ?? new Map<string, Allowance>();
    const known = ofAccount.get(resource);
    if (known) return known;
    // At the same moment as `held`.
    const holders = attemptsUnder(account).filter((attempt) => holdsRoom(attempt) && !attempt.bundle);
    const returns = yield* mapInSlices(holders, (attempt) => {
      const atMs = this.departures.knownOf(attempt);
      const { resources, devices } = attempt.placed;
      return atMs < Infinity
        ? { atMs, amount: amountIn(amountsOf(resources, devices), resource) }
        : undefined;
    });
    this.effort.steps += returns.length / 4;
    const allowance = {
      atMs: this.departures.nowMs,
      left: limit - held,
      returns: yield* sortInSlices(returns, (a, b) => b.atMs - a.atMs),
    };
    this.allowances.set(account, ofAccount.set(resource, allowance));
    return allowance;
  }
}
