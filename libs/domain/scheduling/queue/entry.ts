import type { Demand } from '#contracts';
import {
  type Account,
  comparePending,
  groupNameOf,
  isJob,
  isPreemptible,
  type Pending,
} from '../../cluster/index.js';
import { classify, demandKey, type PlacementRequest } from '../../fit/index.js';
import { Heap, type HeapItem } from './heap.js';

/** Pending work in the queue. */
export interface Entry extends HeapItem {
  pending: Pending;
  readonly requestClass: RequestClass;
  readonly subqueue: Subqueue;
  readonly sinceMs: number;
  /** What it waits for, while the policy keeps it out. */
  gate: string | undefined;
  /** Batches in a row in which gcs refused it. */
  refusals: number;
  gone: boolean;
}

/** All the work with equal requests. It shares its searches, and their failures. */
export interface RequestClass {
  readonly key: string;
  readonly request: PlacementRequest;
  /** Each demand of the request once. */
  readonly distinct: readonly Demand[];
  /** The group that its tasks run inside. */
  readonly group: string | undefined;
  readonly subqueues: Map<string, Subqueue>;
  /** A costly search is not repeated before this time. */
  backoffUntilMs: number;
  /** Why the last try failed, if not for plain lack of room. */
  obstacle: 'gave-up' | 'too-large' | 'devices-unknown' | undefined;
}

/** One owner's entries of a class that may run equally long. Only its first is ever tried: if that cannot start, none can. */
export interface Subqueue extends HeapItem {
  readonly key: string;
  readonly requestClass: RequestClass;
  readonly account: Account;
  readonly entries: Heap<Entry>;
  /** What its first entry is ordered by. Comparing a long queue's subqueues is mostly reading memory, and this is nearer. */
  head: Pending | undefined;
  /** Counts entries that are out of the heap for the moment, too. */
  size: number;
  /** It fitted nowhere, so it can fit only where room has been freed since. */
  needsFreedRoom: boolean;
  /** When any of its work was last placed. */
  servedAtMs: number;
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
    subqueues: new Map(),
    backoffUntilMs: 0,
    obstacle: undefined,
  };
}

/** Within a class. */
export function subqueueKeyOf({ owner, runMs }: Pending): string {
  return `${owner.project} ${owner.owner} ${runMs} ${isPreemptible(owner)}`;
}

export function newSubqueue(
  key: string,
  requestClass: RequestClass,
  { owner: { account } }: Pending,
): Subqueue {
  const entries = new Heap(compareEntries);
  return {
    key,
    requestClass,
    account,
    entries,
    head: undefined,
    size: 0,
    needsFreedRoom: false,
    servedAtMs: 0,
    heapIndex: -1,
  };
}

/** A subqueue that is being served is not starving, however old its work. */
export function waitingSinceMs({ sinceMs, subqueue }: Entry): number {
  return Math.max(sinceMs, subqueue.servedAtMs);
}

/** The task that the entry's next proposal is for. */
export function firstTaskOf({ pending: { tasks } }: Entry): number {
  const [first = 0] = tasks ?? [];
  return first;
}

export function hasClaims({ distinct }: RequestClass): boolean {
  return distinct.some(({ claims }) => claims);
}

/** Of one owner, or repairs. */
export function compareEntries(a: Entry, b: Entry): number {
  return comparePending(a.pending, b.pending);
}

/** For subqueues of one owner, and for sets of them. */
export function compareHeads(
  { head: a }: Pick<Subqueue, 'head'>,
  { head: b }: Pick<Subqueue, 'head'>,
): number {
  return a && b ? comparePending(a, b) : 0;
}
