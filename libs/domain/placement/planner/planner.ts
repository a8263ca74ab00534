import type { LedgerEvent, NodeView, Proposal, WaitExplanation, WaitingWork } from '#contracts';
import { type Cluster, emptyCluster } from '../../cluster/index.js';
import { explain } from '../explain/explain.js';
import { Views } from '../fleet/views.js';
import { Alarms } from '../queue/alarms.js';
import { type Lane, REPAIR_TIER, type Work } from '../queue/work.js';
import { Batch } from './batch.js';
import type { DeviceSolver } from './device-solver.js';
import { FreedNodes } from './freed-nodes.js';
import { observe, wakeDeviceWork } from './observe.js';
import { type Scene, sceneOf } from './scene.js';
import { seatWork } from './seat-work.js';
import { Yields } from './yields.js';

/** After a failed search of more steps than this, its lane rests for about ten times as long as it took. */
const COSTLY_STEPS = 2000;
const RESTED_STEPS_PER_MS = 100;
const LONGEST_BACKOFF_MS = 5000;
const CLOCK_JUMP_MS = 1000;

export interface PlannerSettings {
  /** How long work waits before capacity is held for it. */
  readonly holdAfterMs: number;
}

export interface Plan {
  readonly proposals: Proposal[];
  /** When to plan again even if nothing happens. */
  readonly nextAtMs: number;
  /** Call it once the ledger shows the outcome, or the outcome cannot be known, and before the next plan. */
  settle(refusedIndexes: readonly number[], nowMs: number): void;
}

/** Decides what to propose. The same events, views and times give the same proposals. */
export class Planner {
  private readonly views = new Views();
  private readonly resting = new WeakSet<Lane>();
  private plannedAtMs = 0;
  private scene: Scene;
  private yields: Yields;
  private alarms = new Alarms();
  /** Everything freed since the last time that no lane was ready. */
  private freed: FreedNodes;

  constructor(
    private readonly settings: PlannerSettings,
    private readonly solver: DeviceSolver,
  ) {
    this.scene = sceneOf(emptyCluster(), this.views, solver, settings.holdAfterMs, 0);
    this.yields = new Yields(this.scene);
    this.freed = new FreedNodes(this.scene.fleet.vacancies);
  }

  get cluster(): Cluster {
    return this.scene.cluster;
  }

  reset(cluster: Cluster, nowMs: number): void {
    for (const key of this.scene.queue.lanes.keys()) this.solver.closed(key, 'cancelled');
    this.scene = sceneOf(cluster, this.views, this.solver, this.settings.holdAfterMs, nowMs);
    this.yields = new Yields(this.scene);
    this.freed = new FreedNodes(this.scene.fleet.vacancies);
    this.alarms = new Alarms();
  }

  apply(events: readonly LedgerEvent[]): void {
    observe(this.scene, events);
  }

  /** Returns whether the view is worth a new plan. */
  view(view: NodeView): boolean {
    if (!this.views.put(view)) return false;
    this.scene.fleet.touch(view.node);
    return this.scene.queue.lanes.size > 0;
  }

  /** The device solver has something new for this lane. */
  retry(key: string): void {
    const lane = this.scene.queue.lanes.get(key);
    if (lane) this.scene.queue.wake(lane);
  }

  explain(work: Omit<WaitingWork, 'position'>): WaitExplanation {
    return explain(this.scene, work);
  }

  plan(nowMs: number): Plan {
    // Every pause is kept as a time, and would last as long as the clock was set back.
    if (nowMs < this.plannedAtMs - CLOCK_JUMP_MS) this.reset(this.cluster, nowMs);
    this.plannedAtMs = nowMs;
    const { scene } = this;
    const { cluster, fleet, queue, holds } = scene;
    this.catchUp(nowMs);
    const batch = new Batch(fleet.vacancies);
    for (let work; !batch.isFull && (work = queue.next(this.freed.suit));) this.attempt(batch, work, nowMs);
    this.yields.propose(batch, nowMs);
    cluster.devices.release(batch.grants);
    const hasMore = queue.next(this.freed.suit) !== undefined;
    if (!hasMore) this.freed = new FreedNodes(fleet.vacancies);
    const alarmAtMs = Math.min(this.alarms.nextAtMs, holds.reviewAtMs, this.yields.reviewAtMs);
    return {
      proposals: batch.proposals,
      nextAtMs: hasMore ? nowMs : alarmAtMs,
      settle: (refused, atMs) => {
        if (this.scene === scene) this.settle(batch, refused, atMs);
      },
    };
  }

  private catchUp(nowMs: number): void {
    const { fleet, queue, waiting, holds } = this.scene;
    this.alarms.ringUntil(nowMs);
    waiting.refresh();
    fleet.refresh();
    const news = fleet.takeNews();
    if (news.inventories.size > 0) this.solver.changed(news.inventories);
    for (const node of holds.review(news, nowMs)) news.freed.add(node);
    for (const group of news.groups) queue.wakeGroup(group);
    this.freed.add(news.freed);
    if (news.freed.size > 0) queue.blocked.offer(new FreedNodes(fleet.vacancies).add(news.freed).suit);
  }

  private attempt(batch: Batch, work: Work, nowMs: number): void {
    const { lane } = work;
    const { queue } = this.scene;
    if (lane.restUntilMs > nowMs) return this.rest(lane);
    const stepsBefore = batch.steps++;
    const outcome =
      lane.narrowed && !this.freed.suit(lane.ask) ? 'no-room' : seatWork(this.scene, batch, work);
    if (outcome === 'added' && batch.covers(work)) queue.setAside(work);
    if (outcome !== 'no-room') return;
    const steps = batch.steps - stepsBefore;
    if (steps > COSTLY_STEPS && (lane.ask.demands.length > 1 || lane.obstacle === 'devices-unknown'))
      lane.restUntilMs = nowMs + steps / RESTED_STEPS_PER_MS;
    queue.block(lane);
    this.scene.holds.blocked(work);
    if (work.tier === REPAIR_TIER) this.yields.reconsider();
  }

  private rest(lane: Lane): void {
    this.scene.queue.block(lane);
    if (this.resting.has(lane)) return;
    this.resting.add(lane);
    this.alarms.set(lane.restUntilMs, () => {
      this.resting.delete(lane);
      this.scene.queue.wake(lane);
    });
  }

  /** A first refusal is usually a race, and is retried at once. Work that is refused again waits ever longer. */
  private settle(batch: Batch, refusedIndexes: readonly number[], nowMs: number): void {
    const { fleet, queue, desk } = this.scene;
    const refused = new Set(refusedIndexes.map((index) => batch.works[index]));
    for (const work of new Set(batch.works)) {
      const refusals = refused.has(work) ? ++work.refusals : 0;
      if (refusals < 2) queue.restore(work);
      else {
        queue.setAside(work);
        this.alarms.set(nowMs + Math.min(LONGEST_BACKOFF_MS, 5 * 2 ** refusals), () => queue.restore(work));
      }
    }
    if (refused.size === 0) return;
    this.yields.refused(refusedIndexes.flatMap((index) => batch.proposals[index] ?? []));
    for (const node of batch.nodes) fleet.free(node);
    if (batch.grants.length > 0 && desk.hasShared) wakeDeviceWork(this.scene);
  }
}
