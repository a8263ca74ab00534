/**
 * Keeps capacity, as it frees, for work that smaller work would otherwise overtake for ever.
 *
 * Passing over what does not fit keeps nodes busy, but small tasks would then take each core as it frees, and
 * a gang would never start. So work whose class has not been served for a while is starving, and gets a hold:
 * it is placed on paper, on the nodes as they would be once running tasks have ended, and what it takes there
 * is hidden from the work that the policy says it binds. A task may never end, so as the wait grows, tasks that
 * have lasted half of it are taken to stay, and the hold moves. Choosing looks at every node, so it is done in
 * reviews, each followed by a pause in proportion to its cost. Holds are in no event: a new scheduler chooses anew.
 */
import { type Cluster, gateOf, holdBinds } from '../../cluster/index.js';
import type { NodeInfo } from '../../fit/index.js';
import type { NodeCache, NodeChanges } from '../nodes/node-cache.js';
import { emptiedNodes, placeOnCleared } from '../nodes/what-if.js';
import { compareEntries, type Entry, type RequestClass } from '../queue/entry.js';
import type { SchedulingQueue } from '../queue/queue.js';
import { chooseHold, type Hold, leftBy } from './choose-hold.js';

const MAX_HOLDS = 8;
/** Nodes that a review may look at without finding a hold. */
const REVIEW_NODES = 40_000;
const PAUSED_NODES_PER_MS = 10;
const SHORTEST_PERIOD_MS = 1000;

/** The holds that bind some work. */
export interface Binding {
  readonly holds: readonly Hold[];
  readonly byAll: boolean;
  /** Absent when no hold binds. */
  readonly unheld: ((node: NodeInfo) => NodeInfo) | undefined;
}

const UNBOUND: Binding = { holds: [], byAll: false, unheld: undefined };

/** A class that is being served is not starving, however old its work. */
function waitingSinceMs({ sinceMs, requestClass }: Entry): number {
  return Math.max(sinceMs, requestClass.servedAtMs);
}

export class Holds {
  reviewAtMs = Infinity;
  /** In the order of their work. */
  private holds: Hold[] = [];
  private pausedUntilMs = 0;
  /** Classes that the nodes could not hold, until nodes come, go or change. */
  private hopeless = new WeakSet<RequestClass>();
  private anyStarving = false;

  constructor(
    private readonly cluster: Cluster,
    private readonly nodes: NodeCache,
    private readonly queue: SchedulingQueue,
    private readonly holdAfterMs: number,
  ) {}

  of(requestClass: RequestClass): Hold | undefined {
    return this.holds.find(({ entry }) => entry.requestClass === requestClass);
  }

  /** Work that has a hold of its own is bound only by those before it. */
  against({ requestClass, pending }: Entry): Binding {
    if (this.holds.length === 0) return UNBOUND;
    const own = this.holds.findIndex(({ entry }) => entry.requestClass === requestClass);
    const before = own < 0 ? this.holds : this.holds.slice(0, own);
    const holds = before.filter(({ entry }) => holdBinds(entry.pending, pending));
    if (holds.length === 0) return UNBOUND;
    return { holds, byAll: holds.length === this.holds.length, unheld: (node) => leftBy(holds, node) };
  }

  blocked(entry: Entry): void {
    if (this.mayHold(entry) && !this.of(entry.requestClass)) this.reviewAfter(this.starvesAtMs(entry));
  }

  /** Brings the holds up to date, and returns the nodes on which less may be held than before. */
  review(changes: NodeChanges, nowMs: number): Set<string> {
    const before = this.holds;
    this.holds = before.filter(
      ({ entry }) => !entry.gone && entry.gate === undefined && nowMs >= this.starvesAtMs(entry),
    );
    if (changes.layout) this.hopeless = new WeakSet();
    if (changes.layout || (this.anyStarving && changes.freed.size > 0) || this.holds.length < before.length)
      this.reviewAfter(nowMs);
    if (nowMs >= this.reviewAtMs) this.holds = this.choose(nowMs);
    const released = new Set(
      before.flatMap((hold) => (this.holds.includes(hold) ? [] : [...hold.nodes.keys()])),
    );
    for (const node of released) this.nodes.rankAgain(node);
    for (const hold of this.holds) {
      if (before.includes(hold)) continue;
      for (const node of hold.nodes.keys()) this.nodes.rankAgain(node);
      // With a hold of its own, the work is no longer bound by those that come after it.
      const { requestClass } = hold.entry;
      if (!before.some(({ entry }) => entry.requestClass === requestClass)) this.queue.wake(requestClass);
    }
    return released;
  }

  private choose(nowMs: number): Hold[] {
    const blocked = new Set([
      ...this.queue.unschedulable.classes(),
      ...this.holds.map(({ entry }) => entry.requestClass),
    ]);
    const starving: Entry[] = [];
    this.reviewAtMs = Infinity;
    for (const { entries } of blocked) {
      if (!entries.first || !this.mayHold(entries.first)) continue;
      if (nowMs >= this.starvesAtMs(entries.first)) starving.push(entries.first);
      else this.reviewAtMs = Math.min(this.reviewAtMs, this.starvesAtMs(entries.first));
    }
    // Costs are counted in looks at a node. A class costs a tenth of one, and a failure three passes over all.
    const nodeCount = this.nodes.all.size;
    let looks = this.queue.unschedulable.size / 10;
    let looksInVain = 0;
    const holds: Hold[] = [];
    for (const entry of starving.sort(compareEntries)) {
      if (holds.length >= MAX_HOLDS) break;
      if (looksInVain > REVIEW_NODES && !this.of(entry.requestClass)) continue;
      const hold = this.holdFor(entry, holds, nowMs);
      looks += nodeCount;
      if (hold) holds.push(hold);
      else looksInVain += 3 * nodeCount + 10;
      if (hold || !this.isHopeless(entry)) continue;
      this.hopeless.add(entry.requestClass);
      // The next review goes on past those that were found hopeless in this one.
      if (looksInVain > REVIEW_NODES) this.reviewAtMs = nowMs;
    }
    this.anyStarving = starving.length > 0;
    this.pausedUntilMs = nowMs + Math.floor((looks + looksInVain) / PAUSED_NODES_PER_MS);
    this.reviewAtMs = Math.max(this.reviewAtMs, this.pausedUntilMs);
    return holds;
  }

  private holdFor(entry: Entry, earlier: readonly Hold[], nowMs: number): Hold | undefined {
    // The period doubles, so that in the end it outlasts any task that does end.
    const sinceMs = waitingSinceMs(entry);
    const periodMs = Math.max(this.holdAfterMs, SHORTEST_PERIOD_MS);
    const doublings = Math.floor(Math.log2((nowMs - sinceMs) / periodMs));
    return chooseHold(entry, {
      cluster: this.cluster,
      present: this.nodes.all,
      earlier,
      previous: this.of(entry.requestClass),
      lastingSinceMs: doublings < 1 ? -Infinity : sinceMs + periodMs * 2 ** (doublings - 1),
    });
  }

  private isHopeless({ pending, requestClass }: Entry): boolean {
    const nodes = emptiedNodes(this.cluster, this.nodes.all, pending.owner).filter(
      ({ draining }) => !draining,
    );
    return typeof placeOnCleared(this.cluster, requestClass, nodes) === 'string';
  }

  private mayHold({ pending, requestClass }: Entry): boolean {
    const { group, obstacle } = requestClass;
    return (
      group === undefined &&
      obstacle !== 'too-large' &&
      obstacle !== 'devices-unknown' &&
      !this.hopeless.has(requestClass) &&
      gateOf(this.cluster, pending) === undefined
    );
  }

  private starvesAtMs(entry: Entry): number {
    return waitingSinceMs(entry) + this.holdAfterMs;
  }

  private reviewAfter(atMs: number): void {
    this.reviewAtMs = Math.min(this.reviewAtMs, Math.max(atMs, this.pausedUntilMs));
  }
}
