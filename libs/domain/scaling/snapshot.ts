// Every field of the fleet is named below, or this does not compile.
import type { ScalingDecision } from '#contracts';
import { emptyFleet, type Fleet, type Instance, type NodeTypeBackoff } from './fleet.js';

/** Raise it when a row changes. Older snapshots are then discarded, and the events replayed. */
const VERSION = 2;
const INSTANCES_PER_CHUNK = 200;

/** The optional fields must be named too. */
type EveryField<Entity> = { [Name in keyof Required<Entity>]: Entity[Name] };

interface FleetChunk {
  version: number;
  instances?: Instance[];
  backoffs?: [string, NodeTypeBackoff][];
  decisions?: ScalingDecision[];
}

function instanceRow(instance: Instance): EveryField<Instance> {
  const { id, spec, state, requestedAtMs, changedAtMs, providerId, drain } = instance;
  const { failures, retryAtMs, givenUp, refused } = instance;
  return {
    id,
    spec,
    state,
    requestedAtMs,
    changedAtMs,
    providerId,
    drain,
    failures,
    retryAtMs,
    givenUp,
    refused,
  };
}

function backoffRow({ rounds, untilMs, reason }: NodeTypeBackoff): EveryField<NodeTypeBackoff> {
  return { rounds, untilMs, reason };
}

export function snapshotFleet(fleet: Fleet): string[] {
  const rows = {
    instances: [...fleet.instances.values()].map(instanceRow),
    ended: [...fleet.ended.values()].map(instanceRow),
    backoffs: [...fleet.backoffs].map(([type, backoff]): [string, NodeTypeBackoff] => [
      type,
      backoffRow(backoff),
    ]),
    decisions: fleet.decisions,
  } satisfies Record<keyof Fleet, unknown[]>;
  const all = [...rows.instances, ...rows.ended];
  const chunks: FleetChunk[] = [{ version: VERSION, backoffs: rows.backoffs, decisions: rows.decisions }];
  for (let at = 0; at < all.length; at += INSTANCES_PER_CHUNK)
    chunks.push({ version: VERSION, instances: all.slice(at, at + INSTANCES_PER_CHUNK) });
  return chunks.map((chunk) => JSON.stringify(chunk));
}

/** Nothing for a snapshot of another version: it is only a cache of the events. */
export function restoreFleet(chunks: string[]): Fleet | undefined {
  const fleet = emptyFleet();
  for (const text of chunks) {
    const { version, instances = [], backoffs = [], decisions = [] } = JSON.parse(text) as FleetChunk;
    if (version !== VERSION) return undefined;
    for (const row of instances)
      (row.state === 'TERMINATED' ? fleet.ended : fleet.instances).set(row.id, row);
    for (const [type, row] of backoffs) fleet.backoffs.set(type, row);
    fleet.decisions.push(...decisions);
  }
  return fleet;
}
