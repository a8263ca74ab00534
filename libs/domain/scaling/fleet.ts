import type { InstanceState, NodeType, ScalingDecision, ScalingFact } from '#contracts';
import { nodeStateOf, type Cluster } from '../cluster/index.js';

/** A machine that the autoscaler asked for. Its id is also the name of its node. */
export interface Instance {
  readonly id: string;
  /** The type as it was at the request, so that a repeated launch asks for the same thing. */
  readonly spec: NodeType;
  readonly requestedAtMs: number;
  state: InstanceState;
  changedAtMs: number;
  providerId?: string;
  drain?: Pick<ScalingFact<'instance.draining'>['data'], 'cause' | 'deadlineAtMs' | 'reason'>;
  /** Of the launch or termination that is under way. */
  failures: number;
  retryAtMs?: number;
  /** Why it is no longer expected to join. */
  givenUp?: string;
  /** Its provider refused the only launch, so no machine can turn up later. */
  refused?: boolean;
}

export interface NodeTypeBackoff {
  /** Rounds of failure since a node of the type last joined. */
  rounds: number;
  untilMs: number;
  reason: string;
}

/** The fold of the autoscaler's events. */
export interface Fleet {
  readonly instances: Map<string, Instance>;
  /** The latest terminated ones, in case a launch that was given up goes through after all. */
  readonly ended: Map<string, Instance>;
  readonly backoffs: Map<string, NodeTypeBackoff>;
  readonly decisions: ScalingDecision[];
}

export function emptyFleet(): Fleet {
  return { instances: new Map(), ended: new Map(), backoffs: new Map(), decisions: [] };
}

/** Expected to join, and not in the ledger yet. */
export function isUpcoming(cluster: Cluster, { id, state, givenUp }: Instance): boolean {
  return (state === 'REQUESTED' || state === 'ALLOCATED') && givenUp === undefined && !cluster.nodes.has(id);
}

/** Whether it counts towards its type's minimum: it takes work, or soon will. */
export function isServing(cluster: Cluster, instance: Instance): boolean {
  const node = cluster.nodes.get(instance.id);
  return node ? nodeStateOf(node) === 'ALIVE' && !instance.drain : isUpcoming(cluster, instance);
}

/** Its provider is about to take it back. It does not count towards the maximum, so that it can be replaced at once. */
export function isPreempted(cluster: Cluster, { id, drain }: Instance): boolean {
  return drain?.cause === 'notice' || cluster.nodes.get(id)?.drain?.reason === 'preemption';
}

/** The fields that every event about the instance has. */
export function about({ id, spec }: Instance): { instance: string; nodeType: string } {
  return { instance: id, nodeType: spec.name };
}
