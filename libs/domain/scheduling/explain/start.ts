import type { StartEstimate } from '#contracts';
import { type Entry, hasClaims } from '../queue/entry.js';
import type { Ahead, Turn } from './ahead.js';
import type { Inquiry } from './inquiry.js';
import { modelExcessesOf } from './limits.js';
import type { Sliced } from './slices.js';
import { Timetable } from './timetable.js';

/** Gives why the bookings are less than what will go first, if they are. */
function* bookAll(
  timetable: Timetable,
  { turns, isCutShort }: Ahead,
): Sliced<'long-line' | 'no-timeout' | undefined> {
  let isAnyLeftOut = false;
  for (const { entry, count, rule } of turns)
    for (let left = count; left > 0 && !entry.gone; left--) {
      const isBooked = yield* timetable.book(entry);
      if (timetable.isSpent) return 'long-line';
      if (isBooked) continue;
      // It may yet get a reservation, on a guess.
      isAnyLeftOut ||= !!rule && (yield* timetable.isBehindLasting());
      break;
    }
  return isCutShort ? 'long-line' : isAnyLeftOut ? 'no-timeout' : undefined;
}

function* byTimetable(inquiry: Inquiry, entry: Entry, ahead: Ahead): Sliced<StartEstimate> {
  const timetable = new Timetable(inquiry, entry);
  const isBarredForNow =
    entry.requestClass.group === undefined &&
    modelExcessesOf(entry).some(({ needed, limit }) => needed <= limit);
  if (hasClaims(entry.requestClass) || (isBarredForNow && !timetable.onlyModel))
    return { kind: 'unknown', because: 'devices' };
  const bounded = (atMs: number, because: 'no-timeout' | 'long-line'): StartEstimate =>
    atMs > inquiry.nowMs ? { kind: 'not-before', atMs, because } : { kind: 'unknown', because };

  yield* timetable.addSites();
  const alone = yield* timetable.opening();
  if (alone.atMs === Infinity)
    return { kind: 'unknown', because: (yield* timetable.isBehindLasting()) ? 'no-timeout' : 'nodes' };
  const doubt = yield* bookAll(timetable, ahead);
  const { atMs, isCutShort } = yield* timetable.opening();
  if (atMs === Infinity)
    return (yield* timetable.isBehindLasting())
      ? bounded(alone.atMs, 'no-timeout')
      : { kind: 'unknown', because: 'nodes' };
  if (isCutShort || doubt) return bounded(atMs, doubt ?? 'long-line');
  // There seems to be room, so what stops it is nothing that has a time.
  return atMs > inquiry.nowMs ? { kind: 'about', atMs } : { kind: 'unknown', because: 'nodes' };
}

export function* estimateStart(inquiry: Inquiry, entry: Entry, ahead: Ahead): Sliced<StartEstimate> {
  const { reservations, queue } = inquiry.state;
  const own = reservations.of(entry.subqueue);
  const isFirm = own?.entry === entry && !own.isGuess && own.nodes.size + own.bundles.size > 0;
  // A reservation counts on those before it, and on no other work.
  const isCountedOn = (turn: Turn): boolean => reservations.of(turn.entry.subqueue)?.entry === turn.entry;
  if (!isFirm || ahead.isCutShort || !ahead.turns.every(isCountedOn))
    return yield* byTimetable(inquiry, entry, ahead);
  const atMs = Math.max(own.atMs, inquiry.nowMs);
  if (ahead.turns.length > 0) {
    const estimate = yield* byTimetable(inquiry, entry, ahead);
    return estimate.kind === 'about' ? estimate : { kind: 'about', atMs };
  }
  // An owner who waits, and whom it has not kept out yet, may pass it as the shares move.
  const isSafe = [...queue.owners.keys()].every((it) => it === entry.subqueue.account || own.passed.has(it));
  return isSafe ? { kind: 'by', atMs, because: 'reservation' } : { kind: 'about', atMs };
}
