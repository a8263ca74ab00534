import type { Group, Job } from '../../cluster/index.js';
import type { Ask } from './ask.js';
import { Heap } from './heap.js';
import { type Least, Shelves } from './shelves.js';
import { compareLanes, compareWork, isJob, type Lane, priorityOf, REPAIR_TIER, type Work } from './work.js';

/** Why work left the queue. */
export type Parting = 'placed' | 'cancelled';

function tierOf(of: Job | Group): number {
  return !isJob(of) && of.state === 'RESCHEDULING' ? REPAIR_TIER : priorityOf(of);
}

/** Waiting work in lanes. A lane is ready to be tried, or blocked until something wakes it. */
export class Queue {
  readonly lanes = new Map<string, Lane>();
  /** The blocked lanes of work that runs in no group. */
  readonly blocked = new Shelves();
  private readonly blockedInGroups = new Map<string, Set<Lane>>();
  private readonly ready = new Heap<Lane>(compareLanes);

  constructor(private readonly onLaneGone: (lane: Lane, parting: Parting) => void) {}

  /** The first in order of all the work that may fit, given which demands the freed room suits. */
  next(suits: (least: Least) => boolean): Work | undefined {
    const lane = this.blocked.first(suits, this.ready.first);
    if (lane) this.wake(lane, true);
    return this.ready.first?.works.first;
  }

  add(of: Job | Group, ask: Ask, sinceMs: number): Work {
    const lane = this.lanes.get(ask.key) ?? this.open(ask);
    const { position } = of;
    const tier = tierOf(of);
    const work = {
      of,
      lane,
      tier,
      position,
      sinceMs,
      requeued: undefined,
      refusals: 0,
      gone: false,
      slot: -1,
    };
    lane.size++;
    this.restore(work);
    return work;
  }

  remove(work: Work, parting: Parting): void {
    const { lane } = work;
    work.gone = true;
    this.setAside(work);
    if (--lane.size > 0) return;
    this.unblock(lane);
    this.lanes.delete(lane.ask.key);
    this.onLaneGone(lane, parting);
  }

  /** Takes work out of its lane's order, until `restore`. */
  setAside(work: Work): void {
    const { lane } = work;
    if (lane.works.first === work && this.blocked.has(lane)) this.wake(lane);
    lane.works.delete(work);
    if (lane.slot < 0 || this.blocked.has(lane)) return;
    if (lane.works.first) this.ready.put(lane);
    else this.ready.delete(lane);
  }

  restore(work: Work): void {
    if (work.gone) return;
    work.lane.works.put(work);
    // A new first may outrank a hold that stopped the others.
    if (work.lane.works.first === work) this.wake(work.lane);
  }

  block(lane: Lane): void {
    this.ready.delete(lane);
    const { group } = lane.ask;
    if (group === undefined) this.blocked.add(lane);
    else this.blockedInGroups.set(group, (this.blockedInGroups.get(group) ?? new Set<Lane>()).add(lane));
  }

  wake(lane: Lane, narrowed = false): void {
    this.unblock(lane);
    lane.narrowed = narrowed;
    if (lane.works.first) this.ready.put(lane);
  }

  wakeGroup(group: string): void {
    for (const lane of this.blockedInGroups.get(group) ?? []) this.wake(lane);
  }

  private unblock(lane: Lane): void {
    const { group } = lane.ask;
    if (group === undefined) return this.blocked.delete(lane);
    const lanes = this.blockedInGroups.get(group);
    if (lanes?.delete(lane) && lanes.size === 0) this.blockedInGroups.delete(group);
  }

  private open(ask: Ask): Lane {
    const works = new Heap<Work>(compareWork);
    const lane = {
      ask,
      works,
      size: 0,
      narrowed: false,
      restUntilMs: 0,
      servedAtMs: 0,
      obstacle: undefined,
      slot: -1,
    };
    this.lanes.set(ask.key, lane);
    return lane;
  }
}
