import type { Demand } from '#contracts';
import { comparePending, groupNameOf, isJob, type Pending } from '../../cluster/index.js';
import { classify, demandKey, type PlacementRequest } from '../../fit/index.js';
import { Heap, type HeapItem } from './heap.js';

/** Pending work in the queue. */
export interface Entry extends HeapItem {
  pending: Pending;
  readonly requestClass: RequestClass;
  readonly sinceMs: number;
  /** What it waits for, while the policy keeps it out. */
  gate: string | undefined;
  /** Batches in a row in which gcs refused it. */
  refusals: number;
  gone: boolean;
}

/** All the entries with equal requests. Only its first is ever tried: if that does not fit, none does. */
export interface RequestClass extends HeapItem {
  readonly key: string;
  readonly request: PlacementRequest;
  /** Each demand of the request once. */
  readonly distinct: readonly Demand[];
  /** The group that its tasks run inside. */
  readonly group: string | undefined;
  readonly entries: Heap<Entry>;
  /** Counts entries that are out of the heap for the moment, too. */
  size: number;
  /** It fitted nowhere, so it can fit only where room has been freed since. */
  needsFreedRoom: boolean;
  /** A costly search is not repeated before this time. */
  backoffUntilMs: number;
  /** When any of its work was last placed. */
  servedAtMs: number;
  /** Why the last try failed, if not for plain lack of room. */
  obstacle: 'gave-up' | 'too-large' | 'devices-unknown' | undefined;
}

/** Why a class has no entry left. */
export type CloseReason = 'placed' | 'cancelled';

/** Equal for work that fits or fails together. */
export function classKeyOf({ owner, request: { strategy, demands, survivors } }: Pending): string {
  const classes = classify(demands);
  const keys = classes.map(({ demand }) => demandKey(demand)).join(';');
  if (isJob(owner))
    return `${strategy} ${demands.length} ${owner.spec.group ?? ''} ${owner.spec.bundle ?? ''} ${keys}`;
  const repair = survivors.length > 0 ? `${owner.id} ${survivors.join()}` : '';
  return `bundles ${strategy} ${repair} ${keys} ${classes.map(({ members }) => members.join()).join(';')}`;
}

export function newRequestClass(key: string, pending: Pending): RequestClass {
  return {
    key,
    request: pending.request,
    distinct: classify(pending.request.demands).map(({ demand }) => demand),
    group: groupNameOf(pending),
    entries: new Heap(compareEntries),
    size: 0,
    needsFreedRoom: false,
    backoffUntilMs: 0,
    servedAtMs: 0,
    obstacle: undefined,
    heapIndex: -1,
  };
}

export function hasClaims({ distinct }: RequestClass): boolean {
  return distinct.some(({ claims }) => claims);
}

export function compareEntries(a: Entry, b: Entry): number {
  return comparePending(a.pending, b.pending);
}

/** By their first entries. */
export function compareClasses(
  { entries: { first: a } }: RequestClass,
  { entries: { first: b } }: RequestClass,
): number {
  return a && b ? compareEntries(a, b) : 0;
}
