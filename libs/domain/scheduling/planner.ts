/**
 * Decides what to propose. The same events, views and times give the same proposals.
 *
 * A plan takes entries from the queue in the policy's order, and places each by the filters and the packing
 * score, on top of the plan's earlier proposals. An entry that fits nowhere blocks its whole class, until room
 * frees on a node that the class could use; so a plan costs what has changed, however long the queue.
 */
import type { LedgerEvent, NodeView, Proposal, WaitExplanation, WaitingWork } from '#contracts';
import { type Cluster, emptyCluster } from '../cluster/index.js';
import { ProposalBatch } from './batch.js';
import type { DeviceSolver } from './devices.js';
import { explain } from './explain.js';
import { Views } from './nodes/node-cache.js';
import { observe } from './observe.js';
import type { Entry, RequestClass } from './queue/entry.js';
import { Heap, type HeapItem } from './queue/heap.js';
import { FreedNodes } from './queue/unschedulable.js';
import { type SchedulerState, schedulerStateOf } from './state.js';
import { waitReasons } from './wait-reasons.js';
import { Yields } from './yields.js';

/** After a failed search of more steps than this, its class backs off for about ten times as long as it took. */
const COSTLY_STEPS = 2000;
const BACKOFF_STEPS_PER_MS = 100;
const LONGEST_BACKOFF_MS = 5000;
const CLOCK_JUMP_MS = 1000;

export interface Plan {
  readonly proposals: Proposal[];
  /** When to plan again even if nothing happens. */
  readonly nextAtMs: number;
  /** Call it once the ledger shows the outcome, or the outcome cannot be known, and before the next plan. */
  settle(refusedIndexes: readonly number[], nowMs: number): void;
}

interface Timer extends HeapItem {
  readonly atMs: number;
  readonly run: () => void;
}

/** All of the planner that a reset throws away. */
class PlanningLoop {
  private readonly yields: Yields;
  private readonly timers = new Heap<Timer>((a, b) => a.atMs - b.atMs);
  private readonly backingOff = new WeakSet<RequestClass>();
  /** Everything freed since the last time that no class was ready. */
  private freed: FreedNodes;

  constructor(readonly state: SchedulerState) {
    this.yields = new Yields(state);
    this.freed = new FreedNodes(state.nodes.all);
  }

  plan(nowMs: number): Plan {
    const { cluster, nodes, queue, holds } = this.state;
    this.catchUp(nowMs);
    const batch = new ProposalBatch(this.state);
    let entry = queue.next(this.freed);
    for (; entry && !batch.isFull; entry = queue.next(this.freed)) this.schedule(batch, entry, nowMs);
    this.yields.propose(batch, nowMs);
    cluster.devices.release(batch.grants);
    if (!entry) this.freed = new FreedNodes(nodes.all);
    const dueAtMs = Math.min(this.timers.first?.atMs ?? Infinity, holds.reviewAtMs, this.yields.reviewAtMs);
    return {
      proposals: batch.proposals,
      nextAtMs: entry ? nowMs : dueAtMs,
      settle: (refused, atMs) => this.settle(batch, refused, atMs),
    };
  }

  private catchUp(nowMs: number): void {
    const { nodes, queue, holds, devices } = this.state;
    for (let timer = this.timers.first; timer && timer.atMs <= nowMs; timer = this.timers.first) {
      this.timers.delete(timer);
      timer.run();
    }
    queue.refresh();
    nodes.refresh();
    const changes = nodes.takeChanges();
    if (changes.inventories.size > 0) devices.solver.changed(changes.inventories);
    for (const node of holds.review(changes, nowMs)) changes.freed.add(node);
    for (const group of changes.groups) queue.wakeGroup(group);
    this.freed.add(changes.freed);
    if (changes.freed.size > 0) queue.unschedulable.offer(new FreedNodes(nodes.all).add(changes.freed));
  }

  private schedule(batch: ProposalBatch, entry: Entry, nowMs: number): void {
    const { queue, holds } = this.state;
    const { requestClass } = entry;
    const { request, distinct, needsFreedRoom } = requestClass;
    if (requestClass.backoffUntilMs > nowMs) return this.backOff(requestClass);
    const stepsBefore = batch.steps++;
    const outcome =
      needsFreedRoom && !this.freed.suit(distinct, request.purpose) ? 'no-room' : batch.place(entry);
    if (outcome === 'added' && batch.covers(entry)) queue.setAside(entry);
    if (outcome !== 'no-room') return;
    const steps = batch.steps - stepsBefore;
    if (steps > COSTLY_STEPS && (request.demands.length > 1 || requestClass.obstacle === 'devices-unknown'))
      requestClass.backoffUntilMs = nowMs + steps / BACKOFF_STEPS_PER_MS;
    queue.block(requestClass);
    holds.blocked(entry);
    if (entry.pending.isRepair) this.yields.reconsider();
  }

  private backOff(requestClass: RequestClass): void {
    this.state.queue.block(requestClass);
    if (this.backingOff.has(requestClass)) return;
    this.backingOff.add(requestClass);
    this.at(requestClass.backoffUntilMs, () => {
      this.backingOff.delete(requestClass);
      this.state.queue.wake(requestClass);
    });
  }

  /** A first refusal is usually a race, and is retried at once. Work that is refused again waits ever longer. */
  private settle(batch: ProposalBatch, refusedIndexes: readonly number[], nowMs: number): void {
    const { cluster, nodes, queue } = this.state;
    const refused = new Set(refusedIndexes.map((index) => batch.entries[index]));
    queue.refresh();
    for (const entry of new Set(batch.entries)) {
      if (refused.has(entry)) entry.refusals++;
      if (!refused.has(entry) || entry.refusals < 2) queue.restore(entry);
      else {
        queue.setAside(entry);
        this.at(nowMs + Math.min(LONGEST_BACKOFF_MS, 5 * 2 ** entry.refusals), () => queue.restore(entry));
      }
    }
    if (refused.size === 0) return;
    this.yields.refused(refusedIndexes.flatMap((index) => batch.proposals[index] ?? []));
    for (const node of batch.nodes) nodes.free(node);
    if (batch.grants.length > 0 && cluster.devices.hasShared) queue.wakeDeviceWork();
  }

  private at(atMs: number, run: () => void): void {
    this.timers.put({ atMs, run, heapIndex: -1 });
  }
}

export class Planner {
  private readonly views = new Views();
  private plannedAtMs = 0;
  private loop: PlanningLoop;

  /** `holdAfterMs` is how long work waits before capacity is held for it. */
  constructor(
    private readonly holdAfterMs: number,
    private readonly solver: DeviceSolver,
  ) {
    this.loop = this.begin(emptyCluster(), 0);
  }

  reset(cluster: Cluster, nowMs: number): void {
    for (const key of this.loop.state.queue.classes.keys()) this.solver.closed(key, 'cancelled');
    this.loop = this.begin(cluster, nowMs);
  }

  apply(events: readonly LedgerEvent[]): void {
    observe(this.loop.state, events);
  }

  /** Returns whether the view is worth a new plan. */
  view(view: NodeView): boolean {
    if (!this.views.put(view)) return false;
    this.loop.state.nodes.touch(view.node);
    return !this.loop.state.queue.isEmpty;
  }

  /** The device solver has something new for this class. */
  retry(key: string): void {
    const { queue } = this.loop.state;
    const requestClass = queue.classes.get(key);
    if (requestClass) queue.wake(requestClass);
  }

  explain(work: Omit<WaitingWork, 'position'>): WaitExplanation {
    return explain(this.loop.state, work);
  }

  waitReasons(jobs: readonly string[]): Record<string, string> {
    return waitReasons(this.loop.state, jobs);
  }

  plan(nowMs: number): Plan {
    // Every pause is kept as a time, and would last as long as the clock was set back.
    if (nowMs < this.plannedAtMs - CLOCK_JUMP_MS) this.reset(this.loop.state.cluster, nowMs);
    this.plannedAtMs = nowMs;
    const { loop } = this;
    const plan = loop.plan(nowMs);
    return {
      ...plan,
      settle: (refused, atMs) => (this.loop === loop ? plan.settle(refused, atMs) : undefined),
    };
  }

  private begin(cluster: Cluster, nowMs: number): PlanningLoop {
    const { views, solver, holdAfterMs } = this;
    return new PlanningLoop(schedulerStateOf(cluster, { views, solver, holdAfterMs }, nowMs));
  }
}
