import { ascending } from '../../device.js';
import type { StepCounter } from '../limits.js';
import { append, DEVICE_TYPE, type DeviceCandidate, type Request, type State } from './model.js';

/** An edge of the bipartite graph between consumers and the resources of one type. */
export interface Edge {
  readonly candidate?: DeviceCandidate;
  readonly resource: number;
  readonly amount: bigint;
}

/** Must be given `count` of its edges. */
interface Consumer {
  readonly count: number;
  readonly edges: readonly Edge[];
}

export const smallest = (amounts: bigint[], count: number): bigint[] =>
  amounts.sort(ascending).slice(0, count);
export const total = (amounts: readonly bigint[]): bigint => amounts.reduce((sum, it) => sum + it, 0n);

export function edgesByType(candidates: readonly DeviceCandidate[]): Map<number, Edge[]> {
  const edges = new Map<number, Edge[]>();
  for (const candidate of candidates)
    for (const { type, resource, amount } of candidate.consumes)
      append(edges, type, { candidate, resource, amount });
  return edges;
}

/** The most edges that each resource could serve, and the most that the edges could use of all resources. */
export function upperBounds(
  edges: readonly Edge[],
  left: State['left'],
): { maxEdges: Map<number, number>; maxAmount: bigint } {
  const amounts = new Map<number, bigint[]>();
  const lastOfDevice = new Map<number, Edge>();
  for (const edge of edges) {
    // However many requests could take an exclusive device, only one will.
    if (edge.candidate?.exclusive) {
      const last = lastOfDevice.get(edge.candidate.device);
      if (last?.resource === edge.resource && last.amount === edge.amount) continue;
      lastOfDevice.set(edge.candidate.device, edge);
    }
    append(amounts, edge.resource, edge.amount);
  }
  const maxEdges = new Map<number, number>();
  let maxAmount = 0n;
  for (const [resource, list] of amounts) {
    const limit = left[resource] ?? 0n;
    let used = 0n;
    let fitting = 0;
    for (const amount of list.sort(ascending)) {
      used += amount;
      if (used <= limit) fitting += 1;
    }
    const largest = total(list.slice(list.length - fitting));
    maxEdges.set(resource, fitting);
    maxAmount += largest < limit ? largest : limit;
  }
  return { maxEdges, maxAmount };
}

/** Bipartite matching by augmenting paths: each consumer gets its `count`, and no resource over `maxEdges`. */
function matching(
  consumers: readonly Consumer[],
  maxEdges: ReadonlyMap<number, number>,
  steps: StepCounter,
): Set<Edge> | undefined {
  const matched = new Set<Edge>();
  const holders = new Map([...maxEdges.keys()].map((resource) => [resource, new Map<Edge, Consumer>()]));
  const isFree = (edge: Edge): boolean =>
    !matched.has(edge) && (holders.get(edge.resource)?.size ?? 0) < (maxEdges.get(edge.resource) ?? 0);
  /** Tries to free a place on the edge's resource, by giving one of its holders another edge. */
  const displace = (edge: Edge, visited: Set<Consumer | number>): boolean => {
    if (matched.has(edge) || visited.has(edge.resource)) return false;
    visited.add(edge.resource);
    for (const [held, holder] of holders.get(edge.resource) ?? []) {
      if (visited.has(holder) || !augment(holder, visited)) continue;
      matched.delete(held);
      holders.get(edge.resource)?.delete(held);
      return true;
    }
    return false;
  };
  const augment = (consumer: Consumer, visited: Set<Consumer | number>): boolean => {
    visited.add(consumer);
    steps.add(1 + Math.floor(consumer.edges.length / 8));
    const edge = consumer.edges.find(isFree) ?? consumer.edges.find((it) => displace(it, visited));
    if (!edge) return false;
    matched.add(edge);
    holders.get(edge.resource)?.set(edge, consumer);
    return true;
  };
  for (const consumer of consumers)
    for (let given = 0; given < consumer.count; given++) if (!augment(consumer, new Set())) return undefined;
  return matched;
}

/** Edges that suit one type of resource, unless counting or matching shows that there are none. */
export function matchType(
  consumers: readonly Consumer[],
  left: State['left'],
  steps: StepCounter,
): Set<Edge> | undefined {
  const sized = consumers.map(({ count, edges }) => {
    const amounts = edges.map(({ amount }) => amount);
    const least = smallest(amounts, count);
    return { count, edges, leastEach: least[0] ?? 0n, leastTotal: total(least) };
  });
  let matched: Set<Edge> | undefined;
  // Small consumers would hide that the large ones do not fit, so the large ones are also tried alone.
  for (const size of [...new Set(sized.map(({ leastEach }) => leastEach))].sort(ascending).reverse()) {
    const large = sized.filter(({ leastEach }) => leastEach >= size);
    const edges = ([] as Edge[]).concat(...large.map((it) => it.edges));
    steps.add(edges.length);
    const { maxEdges, maxAmount } = upperBounds(edges, left);
    if (total(large.map(({ leastTotal }) => leastTotal)) > maxAmount) return undefined;
    matched = matching(large, maxEdges, steps);
    if (!matched) return undefined;
  }
  return matched;
}

/**
 * Solves the relaxation in which each type of resource is the only one. Without a solution to that, the state
 * has none. Otherwise returns the requests, cut down to candidates that use no device twice.
 */
export function solveRelaxation({ requests, left }: State, steps: StepCounter): Request[] | undefined {
  if (requests.some(({ count, candidates }) => candidates.length < count)) return undefined;
  const consumersByType = new Map<number, (Consumer & { request: Request })[]>();
  for (const request of requests)
    for (const [type, edges] of edgesByType(request.candidates)) {
      // Candidates that consume nothing of the type are assumed to be taken first.
      const count = request.count - (request.candidates.length - edges.length);
      if (count > 0) append(consumersByType, type, { request, count, edges });
    }
  const chosen = new Map<Request, DeviceCandidate[]>();
  for (const [type, consumers] of consumersByType) {
    const matched = matchType(consumers, left, steps);
    if (!matched) return undefined;
    if (type !== DEVICE_TYPE) continue;
    for (const { request, edges } of consumers)
      for (const edge of edges)
        if (edge.candidate && matched.has(edge)) append(chosen, request, edge.candidate);
  }
  return requests.map((request) => {
    const shared = request.candidates.filter((it) => it.consumes.every(({ type }) => type !== DEVICE_TYPE));
    return { ...request, candidates: [...(chosen.get(request) ?? []), ...shared] };
  });
}
