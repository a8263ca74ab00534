// One look at the stuck work, in the order of the line, as far as the steps allow.
import { type Amounts, gateOf, isJob, type Line, type Node, wasPreempted } from '../../cluster/index.js';
import type { ProposalBatch } from '../batch.js';
import type { Entry, RequestClass } from '../queue/entry.js';
import { Heap, type HeapItem } from '../queue/heap.js';
import type { SchedulerState } from '../state.js';
import { Candidates } from './candidates.js';
import { type Wanted, Requester, type ReviewState } from './requester.js';
import { NodesAfter } from './nodes-after.js';
import { type Choice, Findings, Selection } from './selection.js';
import { likelyNeedOf, variantsOf } from './variants.js';

/** Some tens of milliseconds. One search is never cut short, so a review may go over by a look at every node. */
const MAX_STEPS = 30_000;

/** A subqueue, as it is served. */
interface Turn extends HeapItem {
  entry: Entry;
  served: number;
  /** How many of the entry's tasks, and of the subqueue's, count on attempts that are stopping. */
  waitingInEntry: number;
  waiting: number;
  /** By variant. */
  readonly findings: Map<string, Findings>;
}

export class Review implements ReviewState {
  readonly line: Line;
  readonly candidates: Candidates;
  private readonly needs = new Map<RequestClass, Amounts>();
  steps = 0;
  private nodesAfter: NodesAfter | undefined;
  private rulesChangeAtMs = Infinity;
  private readonly passedOver: Entry[] = [];
  /** Where work is imagined that only waits, so that gcs knows nothing of it. */
  private readonly unsettled = new Set<Node>();

  constructor(
    readonly state: SchedulerState,
    private readonly batch: ProposalBatch,
  ) {
    this.line = batch.line;
    const busy = batch.entries.flatMap(
      ({ pending: { owner }, requestClass }) => (isJob(owner) ? requestClass.group : owner.name) ?? [],
    );
    this.candidates = new Candidates(state.cluster, this.line.nowMs, new Set(busy));
  }

  get after(): NodesAfter {
    return (this.nodesAfter ??= new NodesAfter(this.state, this.batch.nodes, this.line.nowMs));
  }

  /** When time alone may give some of the work a victim. */
  get retryAtMs(): number {
    return Math.min(this.rulesChangeAtMs, this.candidates.retryAtMs);
  }

  get cost(): number {
    return this.steps + this.candidates.steps;
  }

  /** Adds to `done` those for which it can do no more. Gives whether it got through all. */
  run(entries: readonly Entry[], done: WeakSet<Entry>): boolean {
    const turns = new Heap<Turn>((a, b) => this.line.compare(a.entry, b.entry));
    for (const entry of entries)
      turns.put({ entry, served: 0, waitingInEntry: 0, waiting: 0, findings: new Map(), heapIndex: -1 });
    // Each review must first look at what victims under way will leave over.
    const maxSteps = MAX_STEPS + 4 * this.state.cluster.victims.size;
    try {
      for (let turn = turns.first; turn; turn = turns.first) {
        if (this.steps > maxSteps || this.batch.isFull) return false;
        const goesOn = this.serve(turn) && this.advance(turn);
        if (goesOn) turns.put(turn);
        else turns.delete(turn);
        // Work that waits is worked out anew by each review, and must not use up the steps of all.
        if (!goesOn || turn.waiting > 0) done.add(turn.entry);
      }
      return true;
    } finally {
      this.nodesAfter?.close();
      for (const entry of this.passedOver) this.state.queue.restore(entry);
      this.steps += entries.length + (this.nodesAfter?.gone.size ?? 0) / 4;
    }
  }

  /** On to the subqueue's next task or job, if it has one. */
  private advance(turn: Turn): boolean {
    const { entry } = turn;
    const { queue, cluster } = this.state;
    if (entry.pending.request.demands.length > 1) turn.findings.clear();
    if (this.batch.proposedOf(entry) + turn.waitingInEntry < entry.pending.count) return true;
    queue.setAside(entry);
    // The plan's end brings back only what it has proposed.
    if (this.batch.proposedOf(entry) === 0) this.passedOver.push(entry);
    const next = entry.subqueue.entries.first;
    if (!next || gateOf(cluster, next.pending) !== undefined) return false;
    [turn.entry, turn.waitingInEntry] = [next, 0];
    return true;
  }

  /** A task that was preempted has fewer rights, so a later one of its array may succeed where it fails. */
  private serve(turn: Turn): boolean {
    const { owner } = turn.entry.pending;
    let task = this.batch.nextTaskOf(turn.entry);
    if (task === undefined) return false;
    if (this.serveTask(turn, task)) return true;
    if (!wasPreempted(owner, task)) return false;
    for (; task !== undefined && wasPreempted(owner, task); this.steps += 0.1)
      task = this.batch.nextTaskOf(turn.entry);
    turn.findings.clear();
    return task !== undefined && this.serveTask(turn, task);
  }

  private serveTask(turn: Turn, task: number): boolean {
    const { entry, waiting } = turn;
    const isReserved = turn.served === 0 && this.state.reservations.of(entry.subqueue)?.entry === entry;
    const best = this.cheapest({ entry, task, isReserved, waiting }, turn.findings);
    if (!best) return false;
    const { victims, placements, need } = best.choice;
    const isWaiting =
      victims.some(({ isStopping }) => isStopping) ||
      (this.unsettled.size > 0 &&
        placements.some(({ node }) => this.unsettled.has(this.state.cluster.nodes.get(node) as Node)));
    if (!isWaiting && !this.batch.preempt(entry, task, placements, victims)) return false;
    const nodes = best.selection.commit(best.choice);
    turn.served++;
    if (isWaiting) {
      for (const node of nodes) this.unsettled.add(node);
      turn.waiting++;
      turn.waitingInEntry++;
      return true;
    }
    this.line.assume(entry.subqueue.account, need);
    for (const { owner, amounts, holders, goneAtMs } of victims) {
      this.line.assume(owner.account, amounts, -1);
      for (const node of holders.keys()) this.after.expect(node, goneAtMs);
    }
    return true;
  }

  private needOf(entry: Entry): Amounts {
    const need = this.needs.get(entry.requestClass) ?? likelyNeedOf(entry, this);
    this.needs.set(entry.requestClass, need);
    return need;
  }

  private cheapest(
    wanted: Wanted,
    known: Map<string, Findings>,
  ): { choice: Choice; selection: Selection } | undefined {
    let best: { choice: Choice; selection: Selection } | undefined;
    for (const variant of variantsOf(wanted.entry, this.line, this.needOf(wanted.entry))) {
      const requester = new Requester(this, wanted, variant);
      this.steps += 2;
      if (requester.hasProspects()) {
        const key = [...(variant.models ?? [])].join();
        const findings = known.get(key) ?? new Findings();
        known.set(key, findings);
        const selection = new Selection(requester, findings);
        const choice = selection.choose();
        if (choice && (!best || requester.costs.compare(choice, best.choice) < 0))
          best = { choice, selection };
      }
      this.rulesChangeAtMs = Math.min(this.rulesChangeAtMs, requester.rules.changeAtMs);
    }
    return best;
  }
}
