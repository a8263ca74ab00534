// The work that wants room: whom it may preempt, and where it would fit.
import type { Demand } from '#contracts';
import {
  addAmounts,
  amountIn,
  type Amounts,
  type Assumed,
  type Excess,
  excessOf,
  guarantorOf,
  isRule,
  type Job,
  type Line,
  modelOf,
  needOfPending,
  type Node,
  pathOf,
  PreemptionRules,
  probationFor,
} from '../../cluster/index.js';
import { matchesGpu } from '../../devices/index.js';
import {
  type NodeInfo,
  nodeList,
  NodeTransaction,
  placeAll,
  type Placement,
  rollBack,
  WHOLE_GPU_MILLIS,
} from '../../fit/index.js';
import { boundedSearch, type DeviceSearch } from '../devices.js';
import type { Entry } from '../queue/entry.js';
import type { Reservation } from '../reservations/reservation.js';
import { leftNow, returningOn } from '../reservations/room.js';
import type { SchedulerState } from '../state.js';
import type { Candidate, Candidates } from './candidates.js';
import { Costs } from './cost.js';
import type { NodesAfter } from './nodes-after.js';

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

/** GPU models on which the work has the same guarantee and is under the same limit. */
export interface Variant {
  /** Absent if any will do. */
  readonly models: ReadonlySet<string> | undefined;
  readonly need: Amounts;
}

/** Most work has one. Work that takes several models has more where a guarantee or a limit tells them apart. */
export function variantsOf({ pending, requestClass }: Entry, { cluster, assumed }: Line): Variant[] {
  const { account } = pending.owner;
  const need = needOfPending(pending);
  const isByModel = pathOf(account).some(({ guarantee, limit }) =>
    [...guarantee.keys(), ...limit.keys()].some(modelOf),
  );
  if (!isByModel || !need.has('gpu') || [...need.keys()].some(modelOf)) return [{ models: undefined, need }];
  const variants = new Map<string, { models: Set<string>; need: Amounts }>();
  for (const resource of cluster.shares.capacity.keys()) {
    const model = modelOf(resource);
    const suits = ({ gpu }: Demand): boolean =>
      !!gpu && matchesGpu({ model: model ?? '' }, { models: gpu.models });
    if (model === undefined || !requestClass.distinct.some(suits)) continue;
    const onModel = new Map(need).set(resource, amountIn(need, 'gpu'));
    const excess = excessOf(account, new Map([[resource, amountIn(need, 'gpu')]]), assumed, 'after-victims');
    const key = `${guarantorOf(account, onModel, assumed)?.name} ${excess?.resource}`;
    const variant = variants.get(key) ?? { models: new Set<string>(), need: onModel };
    variants.set(key, variant);
    variant.models.add(model);
  }
  return [...variants.values()];
}

/** One task, gang or group. */
export interface Claim {
  readonly entry: Entry;
  readonly task: number;
  /** It has a reservation, and so may preempt what was let into its gap. */
  readonly isReserved: boolean;
  /** How many before it in its subqueue wait for attempts that are stopping. They will hold as much as it. */
  readonly waiting: number;
}

export class Claimant {
  readonly rules: PreemptionRules;
  readonly costs: Costs;
  /** The limit that stops it, before any victim is chosen. */
  readonly limit: Excess | undefined;
  private readonly need: Amounts;
  private search: DeviceSearch | undefined;
  private ahead: readonly Reservation[] | undefined;

  constructor(
    readonly review: ReviewState,
    readonly claim: Claim,
    private readonly variant: Variant,
  ) {
    const { state } = review;
    const { pending } = claim.entry;
    this.need = addAmounts(new Map(), variant.need, 1 + claim.waiting);
    this.rules = this.rulesFor(this.need);
    this.limit = this.excess();
    this.costs = new Costs(state.cluster, pending.owner.account, this.rules.taken, this.limit?.account);
  }

  rulesFor(need: Amounts): PreemptionRules {
    const { state, line } = this.review;
    const { entry, task } = this.claim;
    return new PreemptionRules(state.cluster, { pending: entry.pending, task, need }, line.nowMs, line);
  }

  /** The limit that it would pass, without the victims so far. */
  excess(need = this.need, taken: Assumed = this.rules.taken): Excess | undefined {
    return this.review.state.reservations.excessOf(this.claim.entry, need, this.review.line, taken);
  }

  mayTake(candidate: Candidate, rules = this.rules): boolean {
    this.review.steps++;
    if (candidate.isStopping) return true;
    const verdict = rules.judge(candidate);
    return isRule(verdict) && (verdict !== 'backfill' || this.claim.isReserved);
  }

  /** The preemptible jobs that some rule may apply to, by owner and priority. */
  preemptible(): (readonly Job[])[] {
    const { preemptible } = this.review.candidates;
    this.review.steps += preemptible.length;
    return preemptible.filter(([job]) => job && (this.claim.isReserved || this.rules.ruleOver(job)));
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
      return {
        jobs,
        cost: { ...costs.sum([]), tasksOffLimit: undefined, tasks: 1, account, priority: spec.priority },
      };
    });
    for (const { jobs } of priced.sort(costs.compare))
      for (const job of jobs)
        for (const { node, backfilled } of [...job.attempts].reverse())
          if (backfilled ?? this.rules.ruleOver(job)) yield node;
    if (this.rules.guarantor) yield* review.state.cluster.nodes.values();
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
      reportedBytes: undefined,
    };
    return !!this.solve([emptied], members, undefined);
  }

  /** Where among these nodes, as they now stand, the members would go. */
  fit(nodes: Iterable<Node>, members: readonly number[]): Placement[] | undefined {
    const { after, state } = this.review;
    const { owner } = this.claim.entry.pending;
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
    const { pending, requestClass } = this.claim.entry;
    const { request, runMs } = pending;
    const transaction = new NodeTransaction(nodeList(nodes), requestClass.distinct, {
      purpose: request.purpose,
      devices,
      endsAtMs: this.review.line.nowMs + runMs,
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

  /** Less what is reserved for work ahead of it, which cannot count on getting the victims' room back as well. */
  private readonly usable = (whole: NodeInfo): NodeInfo => {
    const { state, line, after } = this.review;
    this.ahead ??= state.reservations.against(this.claim.entry, line).reservations;
    const rooms = this.ahead.map(({ nodes, departures, atMs }) => {
      const [room, node] = [nodes.get(whole.name), state.cluster.nodes.get(whole.name)];
      if (!room || !node) return undefined;
      const attempts = new Set([...node.attempts].filter((attempt) => !after.gone.has(attempt)));
      return { ...room, returning: returningOn({ ...node, attempts }, departures, atMs) };
    });
    const node = leftNow(whole, rooms);
    const { models } = this.variant;
    return models ? { ...node, gpus: node.gpus.filter(({ model }) => models.has(model)) } : node;
  };
}
