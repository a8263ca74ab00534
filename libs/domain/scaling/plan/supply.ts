import type { NodeType } from '#contracts';
import { nodeInfoOf, nodeStateOf, type Cluster } from '../../cluster/index.js';
import type { NodeInfo } from '../../fit/index.js';
import type { Fleet } from '../fleet.js';
import { isComing, isPreempted, isServing } from '../nodes.js';
import type { Experience } from './experience.js';
import { mouldOf, type Mould } from './moulds.js';

export interface Situation {
  readonly cluster: Cluster;
  readonly fleet: Fleet;
  readonly nowMs: number;
  /** The names of the providers that are configured. */
  readonly providers: { has(name: string): boolean };
  readonly experience: Experience;
}

/** How one node type stands. */
export interface Supply {
  readonly mould: Mould;
  /** How many more nodes its maximum allows, and how many its minimum lacks. */
  spare: number;
  lacking: number;
  readonly booting: string[];
  /** Why none can be launched now. */
  readonly problem: string | undefined;
}

export function problemOf({ fleet, nowMs, providers }: Situation, type: NodeType): string | undefined {
  if (!providers.has(type.provider)) return `the autoscaler has no provider named ${type.provider}`;
  const backoff = fleet.backoffs.get(type.name);
  if (!backoff || backoff.untilMs <= nowMs) return undefined;
  return `backed off until ${new Date(backoff.untilMs).toISOString()}, as ${backoff.reason}`;
}

export function suppliesOf(situation: Situation): Supply[] {
  const { cluster, fleet, experience } = situation;
  const supplies = new Map<string, Supply>();
  for (const type of cluster.nodeTypes.values()) {
    const mould = mouldOf(type, experience.sampleOf(type));
    supplies.set(type.name, {
      mould,
      spare: type.max,
      lacking: type.min,
      booting: [],
      problem: problemOf(situation, type),
    });
  }
  for (const instance of fleet.instances.values()) {
    const supply = supplies.get(instance.spec.name);
    if (!supply) continue;
    if (!isPreempted(cluster, instance)) supply.spare = Math.max(0, supply.spare - 1);
    if (isServing(cluster, instance)) supply.lacking = Math.max(0, supply.lacking - 1);
    if (isComing(cluster, instance)) supply.booting.push(instance.id);
  }
  return [...supplies.values()];
}

/** Living nodes that are about to be taken back. */
export function doomedNodes({ cluster, fleet }: Situation): Set<string> {
  const doomed = new Set<string>();
  for (const node of cluster.expiring) if (node.drain?.reason === 'preemption') doomed.add(node.name);
  for (const { id, drain } of fleet.instances.values()) if (drain?.cause === 'notice') doomed.add(id);
  return doomed;
}

/** Most pauses end with the next keepalive. Only a node that is short of memory under its load calls for another. */
export function openVacancies({ cluster, fleet }: Situation): NodeInfo[] {
  return [...cluster.nodes.values()]
    .filter((node) => nodeStateOf(node) === 'ALIVE' && !fleet.instances.get(node.name)?.drain)
    .map((node) => ({
      ...nodeInfoOf(cluster.devices, node),
      paused: node.pause?.reason === 'load' && node.attempts.size > 0,
    }));
}
