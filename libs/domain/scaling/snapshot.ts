import type { ScalingDecision } from '#contracts';
import { emptyFleet, type Backoff, type Fleet, type Instance } from './fleet.js';

const VERSION = 1;
const INSTANCES_PER_CHUNK = 200;

interface Chunk {
  version: number;
  instances?: Instance[];
  backoffs?: [string, Backoff][];
  decisions?: ScalingDecision[];
}

export function snapshotFleet({ instances, ended, backoffs, decisions }: Fleet): string[] {
  const all = [...instances.values(), ...ended.values()];
  const chunks: Chunk[] = [{ version: VERSION, backoffs: [...backoffs], decisions }];
  for (let at = 0; at < all.length; at += INSTANCES_PER_CHUNK)
    chunks.push({ version: VERSION, instances: all.slice(at, at + INSTANCES_PER_CHUNK) });
  return chunks.map((chunk) => JSON.stringify(chunk));
}

/** Nothing for a snapshot of another version: it is only a cache of the events. */
export function restoreFleet(chunks: string[]): Fleet | undefined {
  const fleet = emptyFleet();
  for (const text of chunks) {
    const { version, instances = [], backoffs = [], decisions = [] } = JSON.parse(text) as Chunk;
    if (version !== VERSION) return undefined;
    for (const instance of instances)
      (instance.state === 'TERMINATED' ? fleet.ended : fleet.instances).set(instance.id, instance);
    for (const [type, backoff] of backoffs) fleet.backoffs.set(type, backoff);
    fleet.decisions.push(...decisions);
  }
  return fleet;
}
