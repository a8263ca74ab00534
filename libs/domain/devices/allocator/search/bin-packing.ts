import type { StepCounter } from '../limits.js';
import { edgesByType, matchType, smallest, total, upperBounds } from './bounds.js';
import {
  append,
  DEVICE_TYPE,
  type DeviceCandidate,
  feasibleValues,
  leastPerDevice,
  type Request,
  sizeOf,
  type State,
} from './model.js';

/** Each dimension is a pass over the state, so only the first few of each sort are taken. */
const MAX_DIMENSIONS = 4;

/** Requests that must go to one bin: for each bin that has enough for each, their candidates there. */
type Item = Map<number, Request[]>;

/** One way to measure devices: the size of one, and the most that several could add up to. */
interface Dimension {
  readonly size: (candidate: DeviceCandidate) => bigint;
  readonly capacity: (candidates: readonly DeviceCandidate[]) => bigint;
}

function itemsOf(requests: readonly Request[]): Item[] {
  const byConstraint = new Map<number, Request[]>();
  const binOfDevice = new Map<number, number | undefined>();
  for (const request of requests) {
    if (request.constraints[0] === undefined) continue;
    append(byConstraint, request.constraints[0], request);
    for (const { device, values } of request.candidates) binOfDevice.set(device, values[0]);
  }
  if (byConstraint.size < 2) return [];
  const items = [...byConstraint].map(([constraint, members]) => feasibleValues(constraint, members));
  // A request without a constraint is an item too, if all its candidates lie in one bin.
  for (const request of requests.filter(({ constraints }) => constraints.length === 0)) {
    const [bin, ...others] = new Set(request.candidates.map(({ device }) => binOfDevice.get(device)));
    if (bin !== undefined && others.length === 0) items.push(new Map([[bin, [request]]]));
  }
  return items;
}

/** How many of the candidates could be taken together, at most. */
function maxTogether(candidates: readonly DeviceCandidate[], left: State['left']): number {
  let most = Infinity;
  for (const edges of edgesByType(candidates).values()) {
    const served = [...upperBounds(edges, left).maxEdges.values()].reduce((sum, it) => sum + it, 0);
    most = Math.min(most, served + candidates.length - edges.length);
  }
  return most;
}

/** Counts all devices, then only those that one request accepts, then what they consume of each counter. */
function dimensionsOf(requests: readonly Request[], left: State['left']): Dimension[] {
  const least = leastPerDevice(requests.flatMap(({ candidates }) => candidates));
  const leastOf = new Map(least.map(({ device, consumes }) => [device, consumes]));
  const countOf = (counts: (candidate: DeviceCandidate) => boolean): Dimension => ({
    size: (candidate) => (counts(candidate) ? 1n : 0n),
    capacity: (all) => BigInt(Math.min(all.length, maxTogether(all.filter(counts), left))),
  });
  const amountOf = (type: number): Dimension => ({
    size: ({ device }) => leastOf.get(device)?.find((it) => it.type === type)?.amount ?? 0n,
    capacity: (all) => upperBounds(edgesByType(all).get(type) ?? [], left).maxAmount,
  });
  const subsets = new Map<string, Set<number>>();
  for (const { constraints, candidates } of requests) {
    const devices = candidates.map(({ device }) => device);
    if (constraints.length > 0 && devices.length < least.length)
      subsets.set(devices.join(), new Set(devices));
  }
  const types = [...edgesByType(least).keys()].filter((type) => type !== DEVICE_TYPE);
  return [
    countOf(() => true),
    ...[...subsets.values()].slice(0, MAX_DIMENSIONS).map((set) => countOf(({ device }) => set.has(device))),
    ...types.slice(0, MAX_DIMENSIONS).map(amountOf),
  ];
}

/**
 * The devices with one value of a matched attribute are a bin, and the requests under one constraint must all
 * go to one bin. That is bin packing, so the same counting applies: nine claims for eight devices do not fit
 * eight bins of fifteen. A request is counted under its first constraint only.
 */
export function mayFitBins(state: State, steps: StepCounter): boolean {
  const requests = state.requests.filter(({ candidates }) => candidates.every((it) => it.exclusive));
  const items = itemsOf(requests);
  if (items.length === 0) return true;
  const byBin = new Map<number, DeviceCandidate[]>();
  for (const item of items)
    for (const [bin, members] of item)
      for (const { candidates } of members) for (const it of candidates) append(byBin, bin, it);
  const bins = [...byBin].map(([bin, candidates]) => ({ bin, devices: leastPerDevice(candidates) }));
  return dimensionsOf(requests, state.left).every(({ size, capacity }) => {
    steps.add(Math.floor(sizeOf(state) / 2));
    const capacities: bigint[] = [];
    for (const { bin, devices } of bins) capacities[bin] = capacity(devices);
    const consumers = items.map((item) => {
      const edges = [];
      for (const [bin, members] of item) {
        const amount = total(
          members.flatMap(({ candidates, count }) => smallest(candidates.map(size), count)),
        );
        if (amount <= (capacities[bin] ?? 0n)) edges.push({ resource: bin, amount });
        else item.delete(bin); // The dimensions that follow cannot use it either.
      }
      return { count: 1, edges };
    });
    return matchType(consumers, capacities, steps) !== undefined;
  });
}
