import { graceOf, isJob } from '../../cluster/index.js';
import type { Verdict } from '../../fit/index.js';
import type { Entry } from '../queue/entry.js';
import type { Reservation } from '../reservations/reservation.js';
import type { Inquiry } from './inquiry.js';
import type { Sliced } from './slices.js';
import { runningFor } from './variants.js';

const MINUTE_MS = 60_000;
/** Each looks at every node. */
const MAX_TRIES = 3;

/** The longest timeout with which the job would start, in whole minutes, and with a minute to spare for typing it. */
export function* gapTimeoutMsOf(
  { state, nowMs }: Inquiry,
  entry: Entry,
  reservations: readonly Reservation[],
  verdicts: readonly Verdict[],
  canStart: (entry: Entry) => boolean,
): Sliced<number | undefined> {
  const { owner } = entry.pending;
  if (!isJob(owner)) return undefined;
  const ends = new Set(reservations.map(({ atMs }) => atMs));
  for (const { node, cause } of verdicts) if (cause === 'maintenance') ends.add(node.drainsAtMs ?? 0);
  const graceMs = graceOf(state.cluster.rules, owner);
  const timeoutsMs = [...ends]
    .map((atMs) => (Math.floor((atMs - nowMs - graceMs) / MINUTE_MS) - 1) * MINUTE_MS)
    .filter((timeoutMs) => timeoutMs > 0)
    .sort((a, b) => b - a)
    .slice(0, MAX_TRIES);
  for (const timeoutMs of timeoutsMs) {
    yield;
    if (canStart(runningFor(entry, timeoutMs + graceMs))) return timeoutMs;
  }
  return undefined;
}
