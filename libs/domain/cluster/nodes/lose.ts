import type { EventData } from '#contracts';
import type { Context, Decision } from '../decision.js';
import { groupsOn, moveOffDead } from '../groups/reschedule.js';
import { endAttempt } from '../jobs/end.js';
import type { Node } from './node.js';

/** The death, the end of its attempts and the rescheduling of its groups are one decision, so one commit. */
export function* loseNode(context: Context, node: Node, reason: EventData<'node.died'>['reason']): Decision {
  yield { type: 'node.died', data: { node: node.name, reason } };
  const causePosition = context.cluster.position;
  for (const attempt of node.attempts)
    yield* endAttempt(context, attempt, { reason: 'NODE_LOST' }, causePosition);
  for (const group of groupsOn(node)) yield* moveOffDead(context, group, node);
}
