import { isDeepStrictEqual } from 'node:util';
import { HoldingTracker, UsageSums, type UsageCursor, type UsageQuery } from '#contracts';
import type { SimulatedCluster } from '../cluster/simulated-cluster.js';
import { START_MS } from '../world/world.js';

const QUERY = { by: ['project', 'node', 'job'], fromMs: START_MS + 3000 } satisfies UsageQuery;

/** Once nothing is held: after all takeovers and restores, the history index sums to what a replay does. */
export async function checkHistory({ world, client, witness }: SimulatedCluster): Promise<void> {
  const [indexed, replayed] = [new UsageSums(QUERY), new UsageSums(QUERY)];
  let after: UsageCursor | undefined;
  do {
    const reply = await world.finish(client.call('usage.sums', { query: QUERY, after }));
    if (!reply.ok) return world.fail(`usage.sums is refused: ${reply.error.message}`);
    for (const row of reply.result.rows) indexed.merge(QUERY.by, row);
    after = reply.result.next;
  } while (after);
  const tracker = new HoldingTracker((holding) => replayed.add(holding));
  for (const event of witness.events) tracker.see(event, Date.parse(event.time));
  if (!isDeepStrictEqual(indexed.totals(), replayed.totals()))
    world.fail('usage from the history index differs from that of a replay');
}
