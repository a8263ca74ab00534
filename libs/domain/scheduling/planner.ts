/**
 * Decides what to propose. The same events, views and times give the same proposals.
 *
 * A plan takes entries from the queue in the policy's order, and places each by the filters and the packing
 * score, on top of the plan's earlier proposals. An entry that fits nowhere blocks its whole subqueue, until room
 * frees on a node that it could use; so a plan costs what has changed, however long the queue.
 */
import type { LedgerEvent, NodeView, Proposal, LineReport, WaitExplanation } from '#contracts';
import { type Cluster, emptyCluster, isLimited, type Line } from '../cluster/index.js';
import { ProposalBatch } from './batch.js';
import type { DeviceSolver } from './devices.js';
import { explain, type Question } from './explain/explain.js';
import { type LineOrder, lineOrder } from './explain/line-order.js';
import { type LineQuestion, viewLine } from './explain/line-view.js';
import type { Sliced } from './explain/slices.js';
import { waitReasons } from './explain/wait-reasons.js';
import { Views } from './nodes/node-cache.js';
import { observe } from './observe.js';
import { Preemptor } from './preemption/preemptor.js';
import type { Entry, RequestClass } from './queue/entry.js';
import { FreedNodes } from './queue/freed-nodes.js';
import { Heap, type HeapItem } from './queue/heap.js';
import { QueueAhead } from './queue-ahead/queue-ahead.js';
import { lineAt, type PlannerOptions, type SchedulerState, schedulerStateOf } from './state.js';
import { Yields } from './yields.js';

/** After a failed search of more steps than this, its class backs off for about ten times as long as it took. */
const COSTLY_STEPS = 2000;
const BACKOFF_STEPS_PER_MS = 100;
const LONGEST_BACKOFF_MS = 5000;
const CLOCK_JUMP_MS = 1000;
const DEFAULT_HOLD_AFTER_MS = 30_000;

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
  readonly queueAhead: QueueAhead;
  private readonly yields: Yields;
  private readonly preemptor: Preemptor;
  private readonly timers = new Heap<Timer>((a, b) => a.atMs - b.atMs);
  private readonly backingOff = new WeakSet<RequestClass>();
  /** Everything freed since the last time that nothing was ready. */
  private freed: FreedNodes;

  constructor(readonly state: SchedulerState) {
    this.queueAhead = new QueueAhead(state);
    this.yields = new Yields(state);
    this.preemptor = new Preemptor(state);
    this.freed = new FreedNodes(state.nodes.all);
  }

  plan(nowMs: number): Plan {
    const { cluster, nodes, queue, reservations } = this.state;
    const line = lineAt(this.state, nowMs);
    this.catchUp(line);
    const batch = new ProposalBatch(this.state, line);
    let isComplete = true;
    for (const entry of queue.inOrder(line, this.freed)) {
      // A reservation that is due must be made before the work behind it takes the room.
      isComplete = !batch.isFull && reservations.reviewAtMs > nowMs;
      if (!isComplete) break;
      this.schedule(batch, entry, nowMs);
    }
    this.yields.propose(batch, nowMs);
    if (isComplete) this.preemptor.propose(batch, nowMs);
    if (isComplete) this.queueAhead.propose(batch, nowMs);
    cluster.devices.release(batch.grants);
    if (isComplete) this.freed = new FreedNodes(nodes.all);
    const dueAtMs = Math.min(
      this.timers.first?.atMs ?? Infinity,
      reservations.reviewAtMs,
      this.yields.reviewAtMs,
      this.preemptor.reviewAtMs,
      this.queueAhead.reviewAtMs,
    );
    return {
      proposals: batch.proposals,
      nextAtMs: isComplete ? dueAtMs : nowMs,
      settle: (refused, atMs) => this.settle(batch, refused, atMs),
    };
  }

  private catchUp(line: Line): void {
    const { nodes, queue, reservations, devices } = this.state;
    for (let timer = this.timers.first; timer && timer.atMs <= line.nowMs; timer = this.timers.first) {
      this.timers.delete(timer);
      timer.run();
    }
    queue.refresh();
    nodes.refresh();
    const changes = nodes.takeChanges();
    if (changes.inventories.size > 0) devices.solver.changed(changes.inventories);
    reservations.review(changes, line);
    for (const group of changes.groups) queue.wakeGroup(group);
    this.freed.add(changes.freed);
    if (changes.freed.size > 0) queue.offerRoom(new FreedNodes(nodes.all).add(changes.freed));
    if (changes.freed.size > 0 || changes.relieved.size > 0) this.preemptor.reconsider();
    if (changes.relieved.size > 0) queue.offerLimits(changes.relieved);
  }

  private schedule(batch: ProposalBatch, entry: Entry, nowMs: number): void {
    const { queue, reservations, options } = this.state;
    const { requestClass, subqueue } = entry;
    const { key, request, distinct } = requestClass;
    if (requestClass.backoffUntilMs > nowMs) return this.backOff(entry);
    const stepsBefore = batch.steps++;
    const lacksRoom = subqueue.needsFreedRoom && !this.freed.suit(key, distinct, request.purpose);
    // Under a limit, it must be known which of the two it waits for.
    const outcome = lacksRoom && !isLimited(subqueue.account) ? 'room' : batch.place(entry);
    if (outcome === 'added') queue.stuck.delete(subqueue);
    if (outcome === 'added' && batch.covers(entry)) queue.setAside(entry);
    if (outcome === 'added' || outcome === 'later') return;
    const steps = batch.steps - stepsBefore;
    const isSearch = request.demands.length > 1 || requestClass.obstacle === 'devices-unknown';
    if (options.paced && isSearch && steps > COSTLY_STEPS)
      requestClass.backoffUntilMs = nowMs + steps / BACKOFF_STEPS_PER_MS;
    queue.block(subqueue, outcome);
    reservations.blocked(entry, batch.line);
    this.preemptor.reconsider();
    if (entry.pending.isRepair) this.yields.reconsider();
  }

  private backOff({ requestClass, subqueue }: Entry): void {
    this.state.queue.block(subqueue, 'room');
    if (this.backingOff.has(requestClass)) return;
    this.backingOff.add(requestClass);
    this.at(requestClass.backoffUntilMs, () => {
      this.backingOff.delete(requestClass);
      this.state.queue.wakeClass(requestClass);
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
    for (const entry of refused) if (entry) nodes.relieve(entry.subqueue.account);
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

  private readonly options: PlannerOptions;

  constructor(
    private readonly solver: DeviceSolver,
    {
      policy = 'fair',
      holdAfterMs = DEFAULT_HOLD_AFTER_MS,
      paced = true,
      queuesAhead = true,
    }: Partial<PlannerOptions> = {},
  ) {
    this.options = { policy, holdAfterMs: policy === 'easy' ? 0 : holdAfterMs, paced, queuesAhead };
    this.loop = this.begin(emptyCluster(), 0);
  }

  reset(cluster: Cluster, nowMs: number): void {
    for (const key of this.loop.state.queue.classes.keys()) this.solver.closed(key, 'cancelled');
    this.loop = this.begin(cluster, nowMs);
  }

  apply(events: readonly LedgerEvent[]): void {
    observe(this.loop.state, events);
    if (this.options.queuesAhead) for (const event of events) this.loop.queueAhead.see(event);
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
    if (requestClass) queue.wakeClass(requestClass);
  }

  explain(work: Question, nowMs: number): Sliced<WaitExplanation> {
    return explain(this.loop.state, work, nowMs);
  }

  lineOrder(nowMs: number): Sliced<LineOrder> {
    return lineOrder(this.loop.state, nowMs);
  }

  viewLine(order: LineOrder, question: LineQuestion, nowMs: number): Sliced<LineReport> {
    return viewLine(this.loop.state, order, question, nowMs);
  }

  waitReasons(jobs: readonly string[], nowMs: number): Sliced<Record<string, string>> {
    return waitReasons(this.loop.state, jobs, nowMs);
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
    const { views, solver, options } = this;
    return new PlanningLoop(schedulerStateOf(cluster, { views, solver, options }, nowMs));
  }
}
