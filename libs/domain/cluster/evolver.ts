import type { EventType, LedgerEvent } from '#contracts';
import type { Cluster } from './cluster.js';

export type EvolversOf<Type extends EventType> = {
  [T in Type]: (cluster: Cluster, event: LedgerEvent<T>) => void;
};

/** These are about nodes and jobs, and are evolved in a folder of their own. */
export type FailureEvent =
  `node.${'quarantined' | 'probation' | 'unquarantined'}` | `job.${'excluded' | 'unexcluded' | 'retrying'}`;

/** One function for each other event type of these kinds. */
export type Evolvers<Kind extends string> = EvolversOf<
  Exclude<Extract<EventType, `${Kind}.${string}`>, FailureEvent>
>;

let latest = { time: '', atMs: 0 };

/** Events of one commit share their time, so it is parsed once. */
export function timeOf({ time }: { time: string }): number {
  if (time !== latest.time) latest = { time, atMs: Date.parse(time) };
  return latest.atMs;
}
