import type { EventData, PlacedAttempt, Rendezvous } from '#contracts';
import type { Bundle } from '../groups/group.js';
import type { Node } from '../nodes/node.js';
import type { Job } from './job.js';

/** What a snapshot stores of an attempt. */
export interface AttemptFacts {
  readonly placed: PlacedAttempt;
  /** Of its `attempt.placed`. */
  readonly position: number;
  readonly placedAtMs: number;
  /** Present until the attempt is cleared to start. Most attempts need no clearing, and never have it. */
  admitByMs?: number;
  admitted?: { port?: number };
  leader?: Rendezvous;
  startedAtMs?: number;
  stopping?: Pick<EventData<'attempt.stopping'>, 'reason' | 'killAtMs' | 'causePosition'>;
}

export interface Attempt extends AttemptFacts {
  readonly id: string;
  readonly job: Job;
  readonly node: Node;
  /** Where its resources come from. Once that bundle is released, they come from the node. */
  bundle: Bundle | undefined;
}

/** False only while it is certain that no process exists. */
export function isCleared(attempt: Attempt): boolean {
  return attempt.admitByMs === undefined;
}

/** The fields that every later event about an attempt opens with. */
export function referenceTo({
  placed,
}: Attempt): Pick<PlacedAttempt, 'job' | 'project' | 'attempt' | 'node'> {
  return { job: placed.job, project: placed.project, attempt: placed.attempt, node: placed.node };
}
