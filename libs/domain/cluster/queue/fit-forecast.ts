/**
 * Tells at submission that no living node, and no node that may be launched, could ever hold some work.
 *
 * Asking the scheduler would put a round trip and a survey of every node into each submission. So gcs asks the
 * filters itself, about empty nodes, and remembers the answer for each request until the nodes change. A node that
 * suits is tried first the next time, so most new requests cost one look. A flood of distinct requests that fit
 * nowhere uses up a budget, and then gets no warning: `berth why` still has the answer.
 */
import type { Demand, EventType, NodeOffer } from '#contracts';
import {
  classify,
  demandKey,
  failedFilter,
  needOf,
  type NodeInfo,
  nodeList,
  NodeTransaction,
  placeAll,
  type PlacementRequest,
  tally,
} from '../../fit/index.js';
import type { Cluster } from '../cluster.js';
import { type Group, isJob, type Job } from '../entities.js';
import { emptyNodeInfoOf, nodeInfoOfType } from '../node-info.js';
import { requestOf } from './pending.js';

/** A step is one run of the filters. */
const STEPS_PER_SECOND = 300_000;
const STEPS_PER_VERDICT = 5;
const MAX_ANSWERS = 1000;
const MAX_GROUP_DEMANDS = 8;
const CHANGES = new Set<EventType>([
  'node.registered',
  'node.died',
  'node.retired',
  'nodetype.applied',
  'slice.applied',
  'object.deleted',
]);

/** A group cannot be placed unless each set of its equal bundles can. */
function requestsOf(owner: Job | Group): PlacementRequest[] {
  if (isJob(owner)) return [requestOf(owner, owner.spec.demand)];
  return classify(owner.bundles.map(({ demand }) => demand))
    .slice(0, MAX_GROUP_DEMANDS)
    .map(({ demand, members }) => ({
      purpose: 'bundle',
      strategy: owner.strategy,
      demands: members.map(() => demand),
      survivors: [],
    }));
}

export class FitForecast {
  private readonly answers = new Map<string, string | undefined>();
  private readonly emptied = new WeakMap<NodeOffer, NodeInfo>();
  private living: NodeInfo[] | undefined;
  private budget = { second: 0, steps: 0 };

  constructor(private readonly cluster: Cluster) {}

  observe({ type }: { type: EventType }): void {
    if (!CHANGES.has(type)) return;
    this.answers.clear();
    this.living = undefined;
  }

  /** Why the work could never be placed, or nothing if it could be. */
  obstacleOf(owner: Job | Group, nowMs: number): string | undefined {
    const second = Math.floor(nowMs / 1000);
    if (second !== this.budget.second) this.budget = { second, steps: 0 };
    for (const request of requestsOf(owner)) {
      const { purpose, strategy, demands } = request;
      const [demand] = demands;
      if (!demand) continue;
      const key = `${purpose} ${strategy} ${demands.length} ${demandKey(demand)}`;
      if (!this.answers.has(key) && this.budget.steps < STEPS_PER_SECOND) {
        if (this.answers.size >= MAX_ANSWERS) this.answers.clear();
        this.answers.set(key, this.survey(request, demand));
      }
      const obstacle = this.answers.get(key);
      if (obstacle) return obstacle;
    }
    return undefined;
  }

  private survey(request: PlacementRequest, demand: Demand): string | undefined {
    const { purpose, demands } = request;
    const nodes = (this.living ??= this.livingNodes());
    const suits = (node: NodeInfo): boolean => (this.budget.steps++, !failedFilter(node, demand, purpose));
    const found = nodes.findIndex(suits);
    if (found > 0) nodes.unshift(...nodes.splice(found, 1));
    if (found >= 0 && demands.length === 1) return undefined;

    const types = [...this.cluster.nodeTypes.values()].filter(({ max }) => max > 0);
    const models = types.map((type) => nodeInfoOfType(type, `${type.name}/new`));
    const fitsOne = found >= 0 || models.some(suits);
    if (fitsOne) {
      const candidates = function* (): Generator<NodeInfo> {
        yield* nodes;
        for (const type of types)
          for (let count = Math.min(type.max, demands.length); count > 0; count--)
            yield nodeInfoOfType(type, `${type.name}/${count}`);
      };
      const transaction = new NodeTransaction(nodeList(candidates()), [demand], { purpose });
      // Spreading is only a preference.
      const strategy = request.strategy === 'SPREAD' ? 'PACK' : request.strategy;
      const placed = placeAll(transaction, { ...request, strategy });
      this.budget.steps += nodes.length + transaction.steps * STEPS_PER_VERDICT;
      if (placed !== 'impossible') return undefined;
    }

    this.budget.steps += nodes.length * STEPS_PER_VERDICT;
    const tell = (all: NodeInfo[], noun: string): string =>
      tally(
        all.map((node) => ({ node, cause: failedFilter(node, demand, purpose)?.cause })),
        demand,
        { noun, emptied: true },
      );
    const ofTypes = models.length > 0 ? `; ${tell(models, 'node type')}` : '';
    return (fitsOne ? needOf(request) : '') + tell(nodes, 'node') + ofTypes;
  }

  private livingNodes(): NodeInfo[] {
    const unused = this.cluster.devices.unused();
    const living: NodeInfo[] = [];
    for (const node of this.cluster.nodes.values()) {
      if (node.life !== 'alive') continue;
      const known = this.emptied.get(node.offer);
      const isCurrent = known?.name === node.name && known.inventory === unused.versionFor(node);
      const info = isCurrent ? known : emptyNodeInfoOf(unused, node);
      if (!isCurrent) this.emptied.set(node.offer, info);
      living.push(info);
    }
    this.budget.steps += living.length * STEPS_PER_VERDICT;
    return living;
  }
}
