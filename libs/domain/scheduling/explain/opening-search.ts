import type { Demand } from '#contracts';
import {
  classify,
  type DemandClass,
  fitOn,
  nodeAfter,
  type NodeInfo,
  nodeList,
  NodeTransaction,
  placeAll,
  type Placement,
  type PlacementRequest,
} from '../../fit/index.js';
import { Heap, type HeapItem } from '../queue/heap.js';
import { withoutModels } from '../state.js';
import type { Effort, Profile } from './profile.js';
import { Pauses, type Sliced } from './slices.js';

interface Watch extends HeapItem {
  readonly profile: Profile;
  /** When its room next changes. */
  dueMs: number;
  /** How many of each class of demand it had room for, when it was last looked at. */
  copies: readonly number[];
}

export interface Sought {
  readonly request: PlacementRequest;
  readonly runMs: number;
  readonly project: string;
  /** GPU models that it may not take. */
  readonly forbidden: string[];
}

/**
 * Finds when some work first has room for as long as it may run, by sweeping time forward over the profiles. Only when
 * there seems to be room for all its members is the solver asked. Bookings only take room away, so the search for the next
 * of the same kind goes on from where this one stopped.
 */
export class OpeningSearch {
  private readonly due = new Heap<Watch>((a, b) => a.dueMs - b.dueMs);
  private readonly open = new Set<Watch>();
  private readonly classes: DemandClass[];
  private readonly totals: number[];
  private readonly pauses = new Pauses();

  /** `atMs` is how far it has come: there is no opening before. */
  constructor(
    private readonly sought: Sought,
    public atMs: number,
    private readonly effort: Effort,
  ) {
    this.classes = classify(sought.request.demands);
    this.totals = this.classes.map(() => 0);
  }

  *watch(profiles: readonly Profile[]): Sliced {
    for (const profile of profiles) {
      this.look({ profile, dueMs: this.atMs, copies: [], heapIndex: -1 });
      if (this.pauses.isDue(this.effort.steps)) yield;
    }
  }

  /** Nothing if there is none, and `atMs` is then Infinity; or if the effort has reached `maxSteps`. */
  *next(fromMs: number, maxSteps: number): Sliced<Placement[] | undefined> {
    const { due, effort, classes, totals } = this;
    for (
      this.atMs = Math.max(this.atMs, fromMs);
      this.atMs < Infinity;
      this.atMs = due.first?.dueMs ?? Infinity
    ) {
      // Many tasks may end at once, and the first site that has room will do.
      for (let isFresh = true; effort.steps <= maxSteps;) {
        if (this.pauses.isDue(this.effort.steps)) yield;
        const isEnough = classes.every(({ members }, at) => (totals[at] ?? 0) >= members.length);
        const watch = due.first && due.first.dueMs <= this.atMs ? due.first : undefined;
        const placements = isEnough && (isFresh || !watch) && this.place();
        if (placements) return placements;
        isFresh &&= !isEnough || classes.some(({ members }, at) => (totals[at] ?? 0) < members.length);
        if (!watch) break;
        this.look(watch);
      }
      if (effort.steps > maxSteps) return undefined;
    }
    return undefined;
  }

  private place(): Placement[] | undefined {
    const { request, runMs, project } = this.sought;
    const transaction = new NodeTransaction(
      nodeList(this.openRooms()),
      this.classes.map(({ demand }) => demand),
      { purpose: request.purpose, project, endsAtMs: this.atMs + runMs },
    );
    const placements = placeAll(transaction, request);
    this.effort.steps += transaction.steps;
    return typeof placements === 'string' ? undefined : placements;
  }

  private *openRooms(): Generator<NodeInfo> {
    for (const watch of this.open) yield this.look(watch);
  }

  private look(watch: Watch): NodeInfo {
    const { atMs, classes, totals } = this;
    const { request, runMs, forbidden } = this.sought;
    const whole = watch.profile.roomBetween(atMs, atMs + runMs);
    const room = forbidden.length > 0 ? withoutModels(whole, forbidden) : whole;
    let copies = classes.map(({ demand, members }) =>
      this.copiesIn(room, demand, request.strategy === 'STRICT_SPREAD' ? 1 : members.length),
    );
    if (
      request.strategy === 'STRICT_PACK' &&
      classes.some(({ members }, at) => copies[at] !== members.length)
    )
      copies = [];
    for (const [at, total] of totals.entries())
      totals[at] = total + (copies[at] ?? 0) - (watch.copies[at] ?? 0);
    watch.copies = copies;
    if (copies.some(Boolean)) this.open.add(watch);
    else this.open.delete(watch);
    watch.dueMs = watch.profile.changeAfter(atMs);
    if (watch.dueMs < Infinity) this.due.put(watch);
    else this.due.delete(watch);
    return room;
  }

  private copiesIn(whole: NodeInfo, demand: Demand, most: number): number {
    const { purpose } = this.sought.request;
    const options = { purpose, project: this.sought.project, endsAtMs: this.atMs + this.sought.runMs };
    let copies = 0;
    for (
      let room = whole, placement = fitOn(room, demand, options);
      typeof placement !== 'string' && ++copies < most;
      placement = fitOn(room, demand, options)
    )
      room = nodeAfter(room, demand, placement, purpose);
    this.effort.steps += Math.max(1, copies);
    return copies;
  }
}
