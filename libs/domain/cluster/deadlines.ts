import type { Context, Decision } from './decision.js';
import { takeSilence } from './jobs/reports.js';
import { enforceDrain } from './nodes/drain.js';

/** Acts on every recorded deadline that has passed. Deadlines are in events, so a restart misses none. */
export function* enforceDeadlines(context: Context): Decision {
  for (const attempt of context.cluster.admitting) {
    if (context.nowMs >= (attempt.admitByMs ?? Infinity)) yield* takeSilence(context, attempt, 0);
  }
  for (const node of context.cluster.expiring) {
    const { deadlineAtMs = Infinity, graceMs = 0 } = node.drain ?? {};
    if (context.nowMs >= deadlineAtMs - graceMs) yield* enforceDrain(context, node);
  }
}
