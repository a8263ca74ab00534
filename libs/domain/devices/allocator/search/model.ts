/**
 * The search knows nothing of Kubernetes. Every rule but `matchAttribute` becomes a numbered resource that
 * candidates consume: a device has a thousand thousandths, a counter or a capacity has its amount, and each
 * value of a `distinctAttribute` has one unit.
 */
export interface Consumption {
  readonly resource: number;
  /** Such as all devices, or every GPU's memory. A candidate consumes at most one resource of a type. */
  readonly type: number;
  readonly amount: bigint;
}

/** The type of the resources that are the devices themselves. */
export const DEVICE_TYPE = 0;

/** One device, as one request could take it. */
export interface DeviceCandidate {
  readonly device: number;
  /** Whether taking it leaves nothing of the device for another candidate. */
  readonly exclusive: boolean;
  readonly consumes: readonly Consumption[];
  /** What the first to take a shared device consumes for all who share it. */
  readonly consumesOnce: readonly Consumption[];
  /** Its attribute's value for each of the request's `constraints`. */
  readonly values: readonly number[];
}

/** Asks for `count` of its candidates. */
export interface Request {
  /** Its position among the requests of all claims. */
  readonly id: number;
  readonly count: number;
  readonly candidates: readonly DeviceCandidate[];
  /** The `matchAttribute` constraints on it whose value is not chosen yet. */
  readonly constraints: readonly number[];
}

/** What is still asked for, and what is left of each resource. */
export interface State {
  readonly requests: readonly Request[];
  readonly left: readonly bigint[];
}

export interface Assignment {
  readonly request: number;
  readonly device: number;
}

/** About how many steps one pass over the state takes. */
export function sizeOf({ requests }: State): number {
  let size = 1;
  for (const { candidates } of requests)
    size += candidates.length * (1 + (candidates[0]?.consumes.length ?? 0));
  return size;
}

export function consume(left: bigint[], { consumes, consumesOnce }: DeviceCandidate): void {
  for (const { resource, amount } of [...consumes, ...consumesOnce])
    left[resource] = (left[resource] ?? 0n) - amount;
}

export function fitsIn(left: readonly bigint[], { consumes, consumesOnce }: DeviceCandidate): boolean {
  const isLeft = ({ resource, amount }: Consumption): boolean => amount <= (left[resource] ?? 0n);
  return consumes.every(isLeft) && consumesOnce.every(isLeft);
}

/** For each device, a candidate that consumes only what every one of its candidates does. */
export function leastPerDevice(candidates: readonly DeviceCandidate[]): DeviceCandidate[] {
  const least = new Map<number, DeviceCandidate>();
  for (const candidate of candidates) {
    const consumes = least.get(candidate.device)?.consumes.flatMap((known) => {
      const other = candidate.consumes.find(({ resource }) => resource === known.resource);
      if (!other) return [];
      return other.amount < known.amount ? other : known;
    });
    least.set(candidate.device, consumes ? { ...candidate, consumes } : candidate);
  }
  return [...least.values()];
}

/** The state after `taker` is given `taken`, without the candidates that no longer fit (forward checking). */
export function assign(state: State, taker: Request, taken: DeviceCandidate): State {
  const left = [...state.left];
  consume(left, taken);
  const isTaken = ({ device }: DeviceCandidate): boolean => device === taken.device;
  const requests = state.requests.map((request) => {
    let { candidates } = request;
    if (taken.consumesOnce.length > 0)
      candidates = candidates.map((it) => (isTaken(it) ? { ...it, consumesOnce: [] } : it));
    candidates = candidates.filter((it) => fitsIn(left, it));
    if (request !== taker) return { ...request, candidates };
    return { ...request, count: request.count - 1, candidates: candidates.filter((it) => !isTaken(it)) };
  });
  return { requests: requests.filter(({ count }) => count > 0), left };
}

/** The state after a constraint is given its value. */
export function bind({ requests, left }: State, constraint: number, value: number): State {
  const narrowed = requests.map((request) => {
    const at = request.constraints.indexOf(constraint);
    if (at < 0) return request;
    const candidates = request.candidates
      .filter(({ values }) => values[at] === value)
      .map((it) => ({ ...it, values: it.values.toSpliced(at, 1) }));
    return { ...request, candidates, constraints: request.constraints.toSpliced(at, 1) };
  });
  return { requests: narrowed, left };
}

/** The values of a constraint for which each of its requests has enough candidates, and the requests with those. */
export function feasibleValues(constraint: number, requests: readonly Request[]): Map<number, Request[]> {
  const byValue = new Map<number, Request[]>();
  for (const request of requests) {
    const at = request.constraints.indexOf(constraint);
    for (const [value, candidates] of groupBy(request.candidates, ({ values }) => values[at] ?? 0))
      if (candidates.length >= request.count) append(byValue, value, { ...request, candidates });
  }
  return new Map([...byValue].filter(([, served]) => served.length === requests.length));
}

/** Gives each distinct key the next number. */
export class Numbering<Key> {
  private readonly numbers = new Map<Key, number>();

  of(key: Key): number {
    const number = this.numbers.get(key) ?? this.numbers.size;
    this.numbers.set(key, number);
    return number;
  }
}

export function append<Key, Item>(lists: Map<Key, Item[]>, key: Key, item: Item): void {
  const list = lists.get(key);
  if (list) list.push(item);
  else lists.set(key, [item]);
}

export function groupBy<Key, Item>(items: readonly Item[], keyOf: (item: Item) => Key): Map<Key, Item[]> {
  const groups = new Map<Key, Item[]>();
  for (const item of items) append(groups, keyOf(item), item);
  return groups;
}
