import type { Group, Job } from '../../cluster/index.js';
import type { Ask } from './ask.js';
import type { Heap, Slotted } from './heap.js';

/** A waiting group or gang, or those waiting tasks of a job that need the same. */
export interface Work extends Slotted {
  readonly of: Job | Group;
  readonly lane: Lane;
  /** The priority, or more than any priority for the repair of a group. */
  readonly tier: number;
  readonly position: number;
  readonly sinceMs: number;
  /** Tasks that wait again. */
  requeued: Set<number> | undefined;
  /** Batches in a row in which gcs refused it. */
  refusals: number;
  gone: boolean;
}

/** All the work with one ask. Only its first is ever tried: if that does not fit, none does. */
export interface Lane extends Slotted {
  readonly ask: Ask;
  readonly works: Heap<Work>;
  /** Counts work that is out of the heap for the moment, too. */
  size: number;
  /** It fitted nowhere, so it can fit only where room has been freed since. */
  narrowed: boolean;
  /** A costly search is not repeated before this time. */
  restUntilMs: number;
  /** When any of its work was last placed. */
  servedAtMs: number;
  /** Why the last try failed, if not for plain lack of room. */
  obstacle: 'gave-up' | 'too-large' | 'devices-unknown' | undefined;
}

export const REPAIR_TIER = 2 ** 29;

export function isJob(of: Job | Group): of is Job {
  return 'spec' in of;
}

export function priorityOf(of: Job | Group): number {
  return isJob(of) ? of.spec.priority : of.priority;
}

export function nameOf({ of }: Work): string {
  return isJob(of) ? `job ${of.id}` : `group ${of.name}`;
}

export function compareWork(a: Work, b: Work): number {
  return b.tier - a.tier || a.position - b.position;
}

/** For lanes that have work in their heaps. */
export function compareLanes({ works: { first: a } }: Lane, { works: { first: b } }: Lane): number {
  return a && b ? compareWork(a, b) : 0;
}
