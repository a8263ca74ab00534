import { expect, it } from 'vitest';
import { LedgerClock } from './ledger-clock.js';

const DAY_MS = 86_400_000;
const LEDGER_AHEAD_MS = 1e12;

// The gateway had the whole ledger at 1 s. An event stamped at 1.2 s comes at 1.5 s, and it is now 2 s.
it.each([
  ['is right', 0, 0],
  ['is a day behind', -DAY_MS, -300],
  ['is a day ahead', DAY_MS, 200],
])('knows the time of the ledger on a machine whose clock %s', (_, skewMs, errorMs) => {
  let elapsedMs = 1500;
  const machine = { now: () => LEDGER_AHEAD_MS + elapsedMs + skewMs, elapsedMs: () => elapsedMs };
  const clock = new LedgerClock(machine, () => 1000);
  clock.saw(LEDGER_AHEAD_MS + 1200);
  elapsedMs = 2000;
  expect(clock.now()).toBe(LEDGER_AHEAD_MS + 2000 + errorMs);
});

it('takes no old event for a fresh one while it first reads the ledger', () => {
  const clock = new LedgerClock({ now: () => DAY_MS, elapsedMs: () => 5 }, () => undefined);
  clock.saw(0);
  expect(clock.now()).toBe(DAY_MS);
});
