// What gcs decides of its own accord.
import type { Cursor, Rules } from '#contracts';
import { nextId, type Context, type Decision } from './decision.js';
import { endDelays } from './failures/exclusion.js';
import { enforceQuarantines } from './failures/quarantine.js';
import { endLapsed } from './jobs/leases.js';
import { takeSilence } from './jobs/reports.js';
import { enforceDrain } from './nodes/drain.js';
import { enforcePreemptions } from './preemption/enforce.js';

/** Opens an empty ledger, or marks that this one lacks an event which someone has seen. */
export function* startTimeline(context: Context, lost?: Cursor): Decision {
  const timeline = nextId(context, 'l');
  yield {
    type: 'timeline.started',
    data: {
      timeline,
      reason: lost ? 'restored' : 'created',
      lostPosition: lost?.position,
      lostHash: lost?.hash,
    },
  };
}

/** Settings reach decisions only through the ledger, so that a replay knows them. */
export function* recordRules({ cluster }: Context, rules: Rules): Decision {
  const names = Object.keys(rules) as (keyof Rules)[];
  if (names.some((name) => String(rules[name]) !== String(cluster.rules[name])))
    yield { type: 'rules.changed', data: rules };
}

/** Acts on every recorded deadline that has passed. Deadlines are in events, so a restart misses none. */
export function* enforceDeadlines(context: Context, steadySinceMs: number): Decision {
  for (const attempt of context.cluster.admitting) {
    if (context.nowMs >= (attempt.admitByMs ?? Infinity)) yield* takeSilence(context, attempt, 0);
  }
  for (const node of context.cluster.expiring) yield* enforceDrain(context, node);
  for (const node of context.cluster.quarantined) yield* enforceQuarantines(context, node);
  for (const job of context.cluster.delayed) yield* endDelays(context, job);
  yield* endLapsed(context, steadySinceMs);
  yield* enforcePreemptions(context);
}
