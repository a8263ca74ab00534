import {
  type Account,
  amountIn,
  amountsOf,
  type Attempt,
  holdsRoom,
  limitsOn,
  needOfPending,
} from '../../cluster/index.js';
import type { Entry } from '../queue/entry.js';
import type { Departures, Start } from './departures.js';

export function attemptsUnder(account: Account, all: Attempt[] = []): Attempt[] {
  for (const attempt of account.attempts) all.push(attempt);
  for (const child of account.children) attemptsUnder(child, all);
  return all;
}

/** When every limit over the work will allow it. Infinity while lasting tasks or groups are in the way. */
export function startUnderLimits({ pending }: Entry, departures: Departures): Start & { attempts: number } {
  const start = { atMs: departures.nowMs, isGuess: false, attempts: 0 };
  for (const { account, resource, limit, held, needed } of limitsOn(
    pending.owner.account,
    needOfPending(pending),
  )) {
    let excess = held + needed - limit;
    if (excess <= 0) continue;
    const leaving = attemptsUnder(account)
      .flatMap((attempt) =>
        !holdsRoom(attempt) || attempt.bundle ? [] : { attempt, atMs: departures.expectedOf(attempt) },
      )
      .sort((a, b) => (a.atMs < b.atMs ? -1 : 1));
    start.attempts += leaving.length;
    for (const { attempt, atMs } of leaving) {
      const amount = amountIn(amountsOf(attempt.placed.resources, attempt.placed.devices), resource);
      if (amount === 0) continue;
      start.atMs = Math.max(start.atMs, atMs);
      start.isGuess ||= departures.knownOf(attempt) === Infinity;
      if ((excess -= amount) <= 0) break;
    }
    if (excess > 0) start.atMs = Infinity;
  }
  return start;
}
