import type { InstanceState, NodeType, ScalingDecision, ScalingFact } from '#contracts';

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
}

export interface Backoff {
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
  readonly backoffs: Map<string, Backoff>;
  readonly decisions: ScalingDecision[];
}

export function emptyFleet(): Fleet {
  return { instances: new Map(), ended: new Map(), backoffs: new Map(), decisions: [] };
}

export function findInstance(fleet: Fleet, id: string): Instance | undefined {
  return fleet.instances.get(id) ?? fleet.ended.get(id);
}

/** Whether it has yet to join, and is still expected to. */
export function isBooting({ state, givenUp }: Instance): boolean {
  return (state === 'REQUESTED' || state === 'ALLOCATED') && givenUp === undefined;
}

/** The fields that every event about the instance has. */
export function about({ id, spec }: Instance): { instance: string; nodeType: string } {
  return { instance: id, nodeType: spec.name };
}
