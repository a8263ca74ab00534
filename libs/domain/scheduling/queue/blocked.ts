import type { Demand } from '#contracts';
import { demandKey, type Purpose } from '../../fit/index.js';
import { compareHeads, type RequestClass, type Subqueue } from './entry.js';
import { Heap, type HeapItem } from './heap.js';

/** What requests of about one size need at least. */
export interface RoughSize {
  readonly key: string;
  readonly least: readonly Demand[];
  readonly purpose: Purpose;
}

/** Whether work of this size might start now. */
export type Suits = (size: RoughSize) => boolean;

/** By key: how many owners wait with each size. */
export type SizeCounts = Map<string, { readonly size: RoughSize; owners: number }>;

interface Bucket extends HeapItem {
  readonly size: RoughSize;
  readonly untried: Heap<Subqueue>;
  /** Since the bucket was last opened. */
  readonly tried: Set<Subqueue>;
  /** Of the first that is untried, while the bucket is open. */
  head: Subqueue['head'];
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

const sizes = new WeakMap<RequestClass, RoughSize>();

function roughSizeOf(requestClass: RequestClass): RoughSize {
  const known = sizes.get(requestClass);
  if (known) return known;
  const { purpose } = requestClass.request;
  const least = requestClass.distinct.map(leastOf);
  const size = { key: `about ${purpose} ${least.map(demandKey).join(';')}`, least, purpose };
  sizes.set(requestClass, size);
  return size;
}

/**
 * One owner's subqueues that wait for room, on nodes or under a limit. When some frees, every one that would fit could
 * be woken, though the first takes the room; with a size for each job that is a scan of the queue for each event. So
 * they lie in buckets by rough size, and a bucket gives them up one at a time, in order, and only while the freed room
 * might serve them.
 */
export class BlockedSubqueues {
  private readonly buckets = new Map<string, Bucket>();
  private readonly bucketOf = new Map<Subqueue, Bucket>();
  private readonly open = new Heap<Bucket>(compareHeads);

  /** The buckets that are closed, or have subqueues that were tried. */
  private readonly unoffered = new Set<Bucket>();

  constructor(private readonly sizes?: SizeCounts) {}

  get hasOpen(): boolean {
    return !!this.open.first;
  }

  get isAllOffered(): boolean {
    return this.unoffered.size === 0;
  }

  get isEmpty(): boolean {
    return this.bucketOf.size === 0;
  }

  has(subqueue: Subqueue): boolean {
    return this.bucketOf.has(subqueue);
  }

  /** The subqueue's first entry must not change while it is here. */
  add(subqueue: Subqueue): void {
    const size = roughSizeOf(subqueue.requestClass);
    const bucket = this.buckets.get(size.key) ?? {
      size,
      untried: new Heap<Subqueue>(compareHeads),
      tried: new Set(),
      head: undefined,
      heapIndex: -1,
    };
    if (!this.buckets.has(size.key)) this.count(size, 1);
    this.buckets.set(size.key, bucket);
    this.unoffered.add(bucket);
    this.bucketOf.set(subqueue, bucket);
    bucket.tried.add(subqueue);
  }

  delete(subqueue: Subqueue): void {
    const bucket = this.bucketOf.get(subqueue);
    if (!bucket) return;
    this.bucketOf.delete(subqueue);
    if (!bucket.tried.delete(subqueue)) bucket.untried.delete(subqueue);
    if (!bucket.untried.first) this.open.delete(bucket);
    else if (bucket.heapIndex >= 0) this.putOpen(bucket);
    if (bucket.untried.first || bucket.tried.size > 0) return;
    this.buckets.delete(bucket.size.key);
    this.unoffered.delete(bucket);
    this.count(bucket.size, -1);
  }

  /** Opens the buckets that the newly freed room suits, and tells whether there are any. */
  offer(suits: Suits): boolean {
    const before = this.unoffered.size;
    for (const bucket of this.unoffered) {
      if (!suits(bucket.size)) continue;
      this.unoffered.delete(bucket);
      for (const subqueue of bucket.tried) bucket.untried.put(subqueue);
      if (bucket.tried.size > 0) bucket.tried.clear();
      this.putOpen(bucket);
    }
    return this.unoffered.size < before;
  }

  /** The first subqueue of an open bucket, or `rival` if that goes before it. Buckets that the room no longer suits are closed. */
  first(suits: Suits, rival: Subqueue | undefined): Subqueue | undefined {
    for (let bucket = this.open.first; bucket; bucket = this.open.first) {
      const { first } = bucket.untried;
      if (first && rival && compareHeads(rival, first) < 0) return rival;
      if (suits(bucket.size)) return first;
      this.open.delete(bucket);
      this.unoffered.add(bucket);
    }
    return rival;
  }

  private putOpen(bucket: Bucket): void {
    bucket.head = bucket.untried.first?.head;
    this.open.put(bucket);
  }

  private count(size: RoughSize, change: 1 | -1): void {
    const { sizes } = this;
    if (!sizes) return;
    const counted = sizes.get(size.key) ?? { size, owners: 0 };
    counted.owners += change;
    if (counted.owners > 0) sizes.set(size.key, counted);
    else sizes.delete(size.key);
  }
}
