import { ledgerFormat, type EventEnvelope, type LedgerEvent } from '#contracts';
import type { Context, Decision } from './decision.js';
import { evolve } from './evolve.js';

/** The decisions of one commit share their time, so it is formatted once. */
let latest = { nowMs: NaN, time: '' };

/** Runs a decision to its end. `record` sees each event before the cluster evolves. */
export function drive<Result>(
  context: Context,
  cause: EventEnvelope['cause'],
  decision: Decision<Result>,
  record: (event: LedgerEvent) => void,
): Result {
  const { cluster, actor, nowMs } = context;
  for (;;) {
    const step = decision.next();
    if (step.done) return step.value;
    if (nowMs !== latest.nowMs) latest = { nowMs, time: new Date(nowMs).toISOString() };
    const { type, data } = step.value;
    const event = {
      position: cluster.position + 1,
      type,
      version: ledgerFormat.versionOf(type),
      time: latest.time,
      actor,
      cause,
      data,
    } as LedgerEvent;
    record(event);
    evolve(cluster, event);
  }
}
