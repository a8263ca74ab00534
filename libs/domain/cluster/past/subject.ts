import type { EventType, LedgerEvent } from '#contracts';

/**
 * Whose state an event, or a row of a snapshot, changes. One `of` an attempt or a kept room changes its job and its
 * node, and one of a group changes the group and the node that it names. Any other name is only something that must exist.
 */
export interface Subject {
  of: 'cluster' | 'job' | 'node' | 'group' | 'attempt' | 'room';
  job?: string;
  node?: string;
  group?: string;
  /** It applies only where this attempt is. */
  attempt?: string;
}

/** Those that name no job, node or group, and may yet change how one is described. */
export const CLUSTER_EVENTS: EventType[] = [
  'timeline.started',
  'rules.changed',
  'slice.applied',
  'object.deleted',
];

export function subjectOfEvent({ type, data }: LedgerEvent): Subject {
  const { job, node, group } = data as Omit<Subject, 'of'>;
  if (job !== undefined && type.startsWith('attempt.')) return { of: 'attempt', job, node, group };
  if (job !== undefined) return { of: type.startsWith('preemption.') ? 'room' : 'job', job, node };
  if (group !== undefined) return { of: 'group', group, node };
  return node === undefined ? { of: 'cluster' } : { of: 'node', node };
}
