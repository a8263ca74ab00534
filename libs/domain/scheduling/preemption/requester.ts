// The work that wants room: whom it may preempt, and where it would fit.
import type { Demand } from '#contracts';
import {
  addAmounts,
  type Amounts,
  type Assumed,
  type Attempt,
  type Excess,
  holdsRoom,
  isPreemptible,
  isRule,
  type Job,
  type Line,
  type Node,
  pathOf,
  PreemptionRules,
  probationFor,
} from '../../cluster/index.js';
import {
  addTo,
  type NodeInfo,
  nodeList,
  NodeTransaction,
  placeAll,
  type Placement,
  remainder,
  rollBack,
  WHOLE_GPU_MILLIS,
} from '../../fit/index.js';
import { boundedSearch, type DeviceSearch } from '../devices.js';
import type { Entry } from '../queue/entry.js';
import type { Reservation } from '../reservations/reservation.js';
import { leftNow, returningOn } from '../reservations/room.js';
import type { SchedulerState } from '../state.js';
import type { Candidate, Candidates } from './candidates.js';
import { Costs, NO_COST } from './cost.js';
import type { NodesAfter } from './nodes-after.js';
import type { Variant } from './variants.js';

/** What a search for one member's devices costs, in looks at a node. */
const DEVICE_STEPS = 10;

/** What the searches of one review share. */
export interface ReviewState {
  readonly state: SchedulerState;
  readonly line: Line;
  readonly candidates: Candidates;
  readonly after: NodesAfter;
  steps: number;
}

/** One task, gang or group. */
export interface Wanted {
  readonly entry: Entry;
  readonly task: number;
  /** It has a reservation, and so may preempt what was let into its gap. */
  readonly isReserved: boolean;
  /** How many before it in its subqueue wait for attempts that are stopping. They will hold as much as it. */
  readonly waiting: number;
}

export class Requester {
  readonly rules: PreemptionRules;
  readonly costs: Costs;
  /** The limit that stops it, before any victim is chosen. */
  readonly limit: Excess | undefined;
  private readonly need: Amounts;
  private readonly reached = new Map<Job, boolean>();
  private search: DeviceSearch | undefined;
  private ahead: readonly Reservation[] | undefined;

  constructor(
    readonly review: ReviewState,
    readonly wanted: Wanted,
    private readonly variant: Variant,
  ) {
    const { state } = review;
    const { pending } = wanted.entry;
    this.need = addAmounts(new Map(), variant.need, 1 + wanted.waiting);
    this.rules = this.rulesFor(this.need);
    this.limit = this.excess();
    this.costs = new Costs(state.cluster, pending.owner.account, this.rules.taken, this.limit?.account);
  }

  rulesFor(need: Amounts): PreemptionRules {
    const { state, line } = this.review;
    const { entry, task } = this.wanted;
    return new PreemptionRules(state.cluster, { pending: entry.pending, task, need }, line.nowMs, line);
  }

  /** The limit that it would pass, without the victims so far. */
  excess(need = this.need, taken: Assumed = this.rules.taken): Excess | undefined {
    return this.review.state.reservations.excessOf(this.wanted.entry, need, this.review.line, taken);
  }

  mayTake(candidate: Candidate, rules = this.rules): boolean {
    this.review.steps++;
    if (candidate.isStopping) return true;
    const verdict = rules.judge(candidate);
    return isRule(verdict) && (verdict !== 'backfill' || this.wanted.isReserved);
  }

  /** The preemptible jobs that some rule may apply to, by owner and priority. */
  preemptible(): (readonly Job[])[] {
    const { preemptible } = this.review.candidates;
    this.review.steps += preemptible.length;
    return preemptible.filter(([job]) => job && (this.wanted.isReserved || this.rules.ruleOver(job)));
  }

  /** Cheap, and false for most of a long queue. */
  hasProspects(): boolean {
    const { limit, rules } = this;
    if (limit && limit.needed > limit.limit) return false;
    const helps = ([job]: readonly Job[]): boolean =>
      !limit || (!!job && pathOf(job.account).includes(limit.account));
    return !!rules.guarantor || this.preemptible().some(helps);
  }

  /** The nodes that may have victims, the likeliest to be cheap first. A node may come twice. */
  *hosts(): Generator<Node, undefined> {
    const { costs, review } = this;
    yield* review.candidates.nodesWithStopping;
    const priced = this.preemptible().map((jobs) => {
      const [{ account, spec }] = jobs as [Job];
      return { jobs, cost: { ...NO_COST, tasks: 1, account, priority: spec.priority } };
    });
    for (const { jobs } of priced.sort(costs.compare))
      for (const job of jobs)
        for (const { node, backfilled } of [...job.attempts].reverse())
          if (backfilled ?? this.rules.ruleOver(job)) yield node;
    if (this.rules.guarantor) yield* review.state.cluster.nodes.values();
  }

  /** Cheap, and false for most nodes of a cluster that is shared as it should be. */
  mayFindVictimsOn({ attempts, bundles }: Node): boolean {
    this.review.steps += attempts.size / 10;
    for (const { job, stopping } of attempts) {
      if (!this.reached.has(job)) this.reached.set(job, this.rules.mayReach(job));
      if (stopping ?? this.reached.get(job)) return true;
    }
    return bundles.size > 0;
  }

  /** Whether the members could go on the node if nothing else were there. */
  couldFit(node: Node, members: readonly number[]): boolean {
    const info = this.review.after.infoOf(node);
    if (!info) return false;
    const gpus = info.gpus.map((gpu) => ({ ...gpu, freeMillis: WHOLE_GPU_MILLIS }));
    const emptied = {
      ...info,
      free: node.offer.resources,
      freeTasks: Infinity,
      gpus,
      tenants: info.tenants && [],
      reportedBytes: undefined,
    };
    return !!this.solve([emptied], members, undefined);
  }

  /** Where among these nodes, as they now stand, the members would go. */
  fit(nodes: Iterable<Node>, members: readonly number[]): Placement[] | undefined {
    const { after, state } = this.review;
    const { owner } = this.wanted.entry.pending;
    const infos = function* (): Generator<NodeInfo> {
      for (const node of nodes) {
        // gcs closes a node behind its probe, and would drop other room that is kept there.
        const info = probationFor(node, owner.owner) ? undefined : after.infoOf(node);
        if (info) yield info;
      }
    };
    this.search ??= boundedSearch(state.cluster, state.cluster.devices);
    return this.solve(infos(), members, this.search);
  }

  private solve(
    nodes: Iterable<NodeInfo>,
    members: readonly number[],
    devices: DeviceSearch | undefined,
  ): Placement[] | undefined {
    const { pending, requestClass } = this.wanted.entry;
    const { request, runMs } = pending;
    const transaction = new NodeTransaction(nodeList(nodes), requestClass.distinct, {
      purpose: request.purpose,
      devices,
      endsAtMs: this.review.line.nowMs + runMs,
      project: pending.owner.project,
      unreserved: this.usable,
    });
    const demands = members.map((member) => request.demands[member] as Demand);
    const isStrict = request.strategy === 'STRICT_PACK' || request.strategy === 'STRICT_SPREAD';
    const placed = placeAll(
      transaction,
      isStrict ? { ...request, demands } : { ...request, demands, strategy: 'PACK', survivors: [] },
    );
    const searches = transaction.placements.filter((placement) => placement.devices).length;
    rollBack(transaction);
    this.review.steps += 1 + transaction.steps + searches * DEVICE_STEPS;
    return typeof placed === 'string' ? undefined : placed;
  }

  private readonly usable = (whole: NodeInfo): NodeInfo => {
    const { state, line } = this.review;
    const { models } = this.variant;
    this.ahead ??= state.reservations.against(this.wanted.entry, line).reservations;
    const node = this.ahead.some(({ nodes }) => nodes.has(whole.name))
      ? this.unreserved(whole, this.ahead)
      : whole;
    return models ? { ...node, gpus: node.gpus.filter(({ model }) => models.has(model)) } : node;
  };

  /**
   * Less what is reserved for work ahead of it. Nobody is preempted just to fill a reservation: it may have all that its
   * own victims free, as long as enough remains that the reservation could be filled in the same way.
   */
  private unreserved(whole: NodeInfo, ahead: readonly Reservation[]): NodeInfo {
    const { state, after } = this.review;
    const node = state.cluster.nodes.get(whole.name) as Node;
    const staying = [...node.attempts].filter((attempt) => holdsRoom(attempt) && !after.gone.has(attempt));
    const leftWithout = (goes: (attempt: Attempt) => boolean): NodeInfo => {
      const rooms = ahead.map(({ nodes, departures, atMs }) => {
        const room = nodes.get(whole.name);
        const returning = returningOn(
          { ...node, attempts: new Set(staying.filter((it) => !goes(it))) },
          departures,
          atMs,
        );
        for (const { placed } of staying.filter(goes)) {
          addTo(returning.resources, placed.resources);
          returning.tasks++;
        }
        return room && { ...room, returning };
      });
      return leftNow(whole, rooms);
    };
    const sure = leftWithout(() => false);
    const hoped = leftWithout(
      ({ job, bundle, backfilled, preemption }) =>
        !bundle && !backfilled && !preemption && (isPreemptible(job) || !!this.rules.guarantor),
    );
    const now = state.nodes.all.get(whole.name) ?? whole;
    const freed = remainder(whole.free, now.free);
    const free = remainder(freed, remainder(freed, hoped.free));
    addTo(free, remainder(sure.free, free));
    const freeTasks = Math.max(sure.freeTasks, Math.min(hoped.freeTasks, whole.freeTasks - now.freeTasks));
    return { ...sure, free, freeTasks };
  }
}
