import type { Demand } from '#contracts';
import { demandKey, failedFilter, type NodeInfo, type Purpose } from '../../fit/index.js';
import { compareClasses, type RequestClass } from './entry.js';
import { Heap, type HeapItem } from './heap.js';

/** Some nodes on which room was freed. What fitted nowhere before can fit only if one of them suits it. */
export class FreedNodes {
  private readonly names = new Set<string>();
  private mostCpuMillis = -1;
  private mostMemoryBytes = -1;

  constructor(private readonly nodes: ReadonlyMap<string, NodeInfo>) {}

  add(names: Iterable<string>): this {
    for (const name of names) {
      const node = this.nodes.get(name);
      if (!node) continue;
      this.names.add(name);
      this.mostCpuMillis = Math.max(this.mostCpuMillis, node.free.cpuMillis);
      this.mostMemoryBytes = Math.max(this.mostMemoryBytes, node.free.memoryBytes);
    }
    return this;
  }

  /** Whether any of the demands fits on any of them. Sizes are compared first, which spares most the filters. */
  suit(demands: readonly Demand[], purpose: Purpose): boolean {
    for (const demand of demands) {
      const { cpuMillis, memoryBytes } = demand;
      if (cpuMillis > this.mostCpuMillis || memoryBytes > this.mostMemoryBytes) continue;
      for (const name of this.names) {
        const node = this.nodes.get(name);
        if (!node || cpuMillis > node.free.cpuMillis || memoryBytes > node.free.memoryBytes) continue;
        if (!failedFilter(node, demand, purpose)) return true;
      }
    }
    return false;
  }
}

/** Classes of about one size. None of them can use a node that none of `least` fits on. */
interface Bucket extends HeapItem {
  readonly key: string;
  readonly least: readonly Demand[];
  readonly purpose: Purpose;
  readonly untried: Heap<RequestClass>;
  /** Since room was last freed for this bucket. */
  readonly tried: Set<RequestClass>;
}

/** Keeps the three highest bits. */
function roundedDown(amount: number): number {
  const step = 2 ** Math.max(0, Math.floor(Math.log2(amount)) - 2);
  return amount - (amount % step);
}

function leastOf(demand: Demand): Demand {
  return {
    ...demand,
    cpuMillis: roundedDown(demand.cpuMillis),
    memoryBytes: roundedDown(demand.memoryBytes),
  };
}

/**
 * The classes that fit no node. When a node frees, every class that would fit there could be woken, though
 * the first takes the room; with a size for each job that is a scan of the queue for each event. So classes
 * lie in buckets by rough size, and a bucket gives them up one at a time, in order, and only while the freed
 * room might serve them.
 */
export class Unschedulable {
  private readonly buckets = new Map<string, Bucket>();
  private readonly bucketOf = new Map<RequestClass, Bucket>();
  private readonly open = new Heap<Bucket>(({ untried: { first: a } }, { untried: { first: b } }) =>
    a && b ? compareClasses(a, b) : 0,
  );

  get size(): number {
    return this.bucketOf.size;
  }

  has(requestClass: RequestClass): boolean {
    return this.bucketOf.has(requestClass);
  }

  classes(): Iterable<RequestClass> {
    return this.bucketOf.keys();
  }

  /** The class's first entry must not change while it is here. */
  add(requestClass: RequestClass): void {
    const { purpose } = requestClass.request;
    const least = requestClass.distinct.map(leastOf);
    const key = `${purpose} ${least.map(demandKey).join(';')}`;
    const bucket = this.buckets.get(key) ?? {
      key,
      least,
      purpose,
      untried: new Heap(compareClasses),
      tried: new Set(),
      heapIndex: -1,
    };
    this.buckets.set(key, bucket);
    this.bucketOf.set(requestClass, bucket);
    bucket.tried.add(requestClass);
  }

  delete(requestClass: RequestClass): void {
    const bucket = this.bucketOf.get(requestClass);
    if (!bucket) return;
    this.bucketOf.delete(requestClass);
    if (!bucket.tried.delete(requestClass)) bucket.untried.delete(requestClass);
    if (!bucket.untried.first) this.open.delete(bucket);
    else if (bucket.heapIndex >= 0) this.open.put(bucket);
    if (!bucket.untried.first && bucket.tried.size === 0) this.buckets.delete(bucket.key);
  }

  /** Opens the buckets that the newly freed room suits. */
  offer(freed: FreedNodes): void {
    for (const bucket of this.buckets.values()) {
      if (!freed.suit(bucket.least, bucket.purpose)) continue;
      for (const requestClass of bucket.tried) bucket.untried.put(requestClass);
      bucket.tried.clear();
      this.open.put(bucket);
    }
  }

  /** The first class of an open bucket, unless `rival` goes before it. Buckets that the room no longer suits are closed. */
  first(freed: FreedNodes, rival: RequestClass | undefined): RequestClass | undefined {
    for (let bucket = this.open.first; bucket; bucket = this.open.first) {
      const { first } = bucket.untried;
      if (first && rival && compareClasses(rival, first) < 0) return undefined;
      if (freed.suit(bucket.least, bucket.purpose)) return first;
      this.open.delete(bucket);
    }
    return undefined;
  }
}
