/**
 * All waiting work, in the order in which each job or group has its first turn.
 *
 * It is the play that `why` makes for one job, but it stops at none. Work that wants other nodes is not in a job's way,
 * so a job's place, which `why` tells, may be less than its number in this order.
 */
import type { Group, Job } from '../../cluster/index.js';
import type { Entry } from '../queue/entry.js';
import type { SchedulerState } from '../state.js';
import { Inquiry, type SortedQueues } from './inquiry.js';
import { Play } from './play.js';
import { Rivals } from './rivals.js';
import type { Sliced } from './slices.js';

const MAX_ORDERED = 2000;

export interface LineOrder {
  readonly head: readonly (Job | Group)[];
  /** How many jobs and groups come after those. */
  readonly behind: number;
  readonly sorted: SortedQueues;
}

function* playHead(inquiry: Inquiry, play: Play, head: Set<Job | Group>): Sliced {
  const { state, line } = inquiry;
  const hasHadTurn = new Set<Entry>();
  for (let turns = 0; play.first && head.size < MAX_ORDERED; turns++) {
    const { first } = play;
    const isDue = ({ entry }: { entry: Entry }): boolean => !hasHadTurn.has(entry) && play.isWaiting(entry);
    const next = state.reservations.before(first, line).find(isDue)?.entry ?? first;
    if (play.isWaiting(next)) {
      head.add(next.pending.owner);
      hasHadTurn.add(next);
      // Further back, a sweep goes whole, or the play would never get past it.
      play.take(next, turns < play.maxTurns ? 1 : play.leftOf(next));
    }
    yield* play.advance(next.subqueue.account);
  }
}

function* orderOf(inquiry: Inquiry): Sliced<LineOrder> {
  // Work for which room is being made is in no queue, and goes before all.
  const head = new Set([...inquiry.state.cluster.preemptions.values()].map(({ owner }) => owner));
  const play = new Play(inquiry, new Rivals(inquiry, undefined, yield* inquiry.emptiedFor()));
  yield* play.open();
  const sorted = new Map([...play.queues].map(([account, queue]) => [account, [...queue]]));
  yield* playHead(inquiry, play, head);
  const behind = new Set<Job | Group>();
  for (const queue of play.queues.values())
    for (const entry of queue) {
      if (!head.has(entry.pending.owner) && play.isWaiting(entry)) behind.add(entry.pending.owner);
      if (play.isPauseDue()) yield;
    }
  return { head: [...head], behind: behind.size, sorted };
}

export function lineOrder(state: SchedulerState, nowMs: number): Sliced<LineOrder> {
  const inquiry = new Inquiry(state, nowMs);
  return inquiry.run(orderOf(inquiry));
}
