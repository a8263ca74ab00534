import type { EventType, LedgerEvent } from '#contracts';
import type { Cluster } from './cluster.js';

/** One function for each event type of these kinds. */
export type Evolvers<Kind extends string> = {
  [T in Extract<EventType, `${Kind}.${string}`>]: (cluster: Cluster, event: LedgerEvent<T>) => void;
};

let latest = { time: '', atMs: 0 };

/** Events of one commit share their time, so it is parsed once. */
export function timeOf({ time }: { time: string }): number {
  if (time !== latest.time) latest = { time, atMs: Date.parse(time) };
  return latest.atMs;
}
