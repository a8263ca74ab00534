import type { Fleet, News } from '../fleet/fleet.js';
import { withoutHeld } from '../nodes/held.js';
import type { Vacancy } from '../nodes/vacancy.js';
import type { Queue } from '../queue/queue.js';
import { compareWork, type Lane, priorityOf, type Work } from '../queue/work.js';
import { chooseHold, type Hold } from './choose-hold.js';
import type { Ground } from './ground.js';

const MAX_HOLDS = 8;
/** A review looks at every node for each lane that it tries, and then pauses in proportion. */
const REVIEW_NODES = 40_000;
const PAUSED_NODES_PER_MS = 10;
const SHORTEST_PERIOD_MS = 1000;

export interface Binding {
  readonly holds: readonly Hold[];
  readonly byAll: boolean;
  /** Absent when no hold binds. */
  readonly unheld: ((vacancy: Vacancy) => Vacancy) | undefined;
}

const UNBOUND: Binding = { holds: [], byAll: false, unheld: undefined };

function leftBy(holds: readonly Hold[]): (vacancy: Vacancy) => Vacancy {
  return (vacancy) =>
    holds.reduce((left, { nodes }) => {
      const held = nodes.get(vacancy.node);
      return held ? withoutHeld(left, held) : left;
    }, vacancy);
}

/** A lane that is being served is not starving, however old its work. */
function waitingSinceMs({ sinceMs, lane }: Work): number {
  return Math.max(sinceMs, lane.servedAtMs);
}

/** Keeps capacity, as it frees, for work that smaller work would otherwise overtake for ever. */
export class Holds {
  reviewAtMs = Infinity;
  /** In the order of their work. */
  private holds: Hold[] = [];
  private pausedUntilMs = 0;
  /** Lanes that the nodes could not hold, until nodes come, go or change. */
  private hopeless = new WeakSet<Lane>();
  private starving = false;

  constructor(
    private readonly fleet: Fleet,
    private readonly queue: Queue,
    private readonly ground: Ground,
    private readonly holdAfterMs: number,
  ) {}

  of(lane: Lane): Hold | undefined {
    return this.holds.find(({ work }) => work.lane === lane);
  }

  /** A hold binds work of its own priority and lower, but no repair, nor work that has a hold and comes before it. */
  against(work: Work): Binding {
    if (this.holds.length === 0) return UNBOUND;
    const own = this.holds.findIndex((hold) => hold.work.lane === work.lane);
    const holds = this.holds.filter(
      (hold, at) => (own < 0 || at < own) && priorityOf(hold.work.of) >= work.tier,
    );
    if (holds.length === 0) return UNBOUND;
    return { holds, byAll: holds.length === this.holds.length, unheld: leftBy(holds) };
  }

  blocked(work: Work): void {
    if (this.mayHold(work.lane) && !this.of(work.lane))
      this.reviewAfter(waitingSinceMs(work) + this.holdAfterMs);
  }

  /** Brings the holds up to date, and returns the nodes on which less may be held than before. */
  review(news: News, nowMs: number): Set<string> {
    const before = this.holds;
    this.holds = before.filter(({ work }) => !work.gone && this.isStarving(work, nowMs));
    if (news.layout) this.hopeless = new WeakSet();
    if (news.layout || (this.starving && news.freed.size > 0) || this.holds.length < before.length)
      this.reviewAfter(nowMs);
    if (nowMs >= this.reviewAtMs) this.holds = this.choose(nowMs);
    const kept = new Set(this.holds);
    const released = new Set(before.flatMap((hold) => (kept.has(hold) ? [] : [...hold.nodes.keys()])));
    for (const node of released) this.fleet.rankings.changed(node);
    for (const hold of this.holds) {
      if (before.includes(hold)) continue;
      for (const node of hold.nodes.keys()) this.fleet.rankings.changed(node);
      // With a hold of its own, the work is no longer bound by those that come after it.
      if (!before.some(({ work }) => work.lane === hold.work.lane)) this.queue.wake(hold.work.lane);
    }
    return released;
  }

  private choose(nowMs: number): Hold[] {
    this.reviewAtMs = Infinity;
    const starving: Work[] = [];
    for (const lane of new Set([...this.queue.blocked.lanes(), ...this.holds.map(({ work }) => work.lane)])) {
      const work = lane.works.first;
      if (!work || !this.mayHold(lane)) continue;
      if (this.isStarving(work, nowMs)) starving.push(work);
      else this.reviewAtMs = Math.min(this.reviewAtMs, waitingSinceMs(work) + this.holdAfterMs);
    }
    const holds: Hold[] = [];
    let steps = this.queue.blocked.size / 10;
    let lookedInVain = 0;
    for (const work of starving.sort(compareWork)) {
      if (holds.length >= MAX_HOLDS) break;
      if (lookedInVain > REVIEW_NODES && !this.of(work.lane)) continue;
      const hold = this.holdFor(work, holds, nowMs);
      steps += this.fleet.vacancies.size;
      if (hold) holds.push(hold);
      else lookedInVain += 3 * this.fleet.vacancies.size + 10;
      // The next review goes on past those that were found hopeless in this one.
      if (!hold && this.isHopeless(work)) {
        this.hopeless.add(work.lane);
        if (lookedInVain > REVIEW_NODES) this.reviewAtMs = nowMs;
      }
    }
    this.starving = starving.length > 0;
    this.pausedUntilMs = nowMs + Math.floor((steps + lookedInVain) / PAUSED_NODES_PER_MS);
    this.reviewAtMs = Math.max(this.reviewAtMs, this.pausedUntilMs);
    return holds;
  }

  private holdFor(work: Work, earlier: readonly Hold[], nowMs: number): Hold | undefined {
    // The period doubles, so that in the end it outlasts any task that does end.
    const sinceMs = waitingSinceMs(work);
    const periodMs = Math.max(this.holdAfterMs, SHORTEST_PERIOD_MS);
    const doublings = Math.floor(Math.log2((nowMs - sinceMs) / periodMs));
    return chooseHold(work, {
      ground: this.ground,
      present: this.fleet.vacancies,
      unheld: leftBy(earlier),
      previous: this.of(work.lane),
      lastingSinceMs: doublings < 1 ? -Infinity : sinceMs + periodMs * 2 ** (doublings - 1),
    });
  }

  private isHopeless({ of, lane }: Work): boolean {
    const nodes = this.ground.emptied(of).filter(({ draining }) => !draining);
    return typeof this.ground.seat(lane.ask, nodes) === 'string';
  }

  private mayHold(lane: Lane): boolean {
    const { ask, obstacle } = lane;
    return (
      ask.group === undefined &&
      obstacle !== 'too-large' &&
      obstacle !== 'devices-unknown' &&
      !this.hopeless.has(lane)
    );
  }

  private isStarving(work: Work, nowMs: number): boolean {
    return nowMs >= waitingSinceMs(work) + this.holdAfterMs;
  }

  private reviewAfter(atMs: number): void {
    this.reviewAtMs = Math.min(this.reviewAtMs, Math.max(atMs, this.pausedUntilMs));
  }
}
