import type { Drain, NodeState, ScalingFact } from '#contracts';
import { giveUp } from './failures.js';
import { about, type Fleet, type Instance } from './fleet.js';

/** What the ledger says of an instance's node. */
export interface NodeFacts {
  state: NodeState;
  drain?: Drain;
  holdsWork: boolean;
}

export type Step =
  | { do: 'wait'; untilMs?: number }
  | { do: 'record'; fact: ScalingFact }
  | { do: 'launch' }
  | { do: 'drain' }
  /** Retire the node and revoke its token. Only that leads to `instance.terminating`. */
  | { do: 'dismiss'; reason: string }
  | { do: 'terminate' };

const WAIT: Step = { do: 'wait' };

export function keep(instance: Instance, reason: string): ScalingFact {
  return { type: 'instance.kept', data: { ...about(instance), reason } };
}

function whileBooting(fleet: Fleet, instance: Instance, node: NodeFacts | undefined, nowMs: number): Step {
  if (node?.state === 'ALIVE' || node?.state === 'DRAINING')
    return { do: 'record', fact: { type: 'instance.running', data: about(instance) } };
  if (instance.givenUp !== undefined) return { do: 'dismiss', reason: instance.givenUp };
  const joinByMs = instance.changedAtMs + instance.spec.joinTimeoutMs;
  if (node || nowMs >= joinByMs) {
    const reason = node
      ? 'its node was gone as soon as it had joined'
      : `it did not join within ${instance.spec.joinTimeoutMs / 1000} s`;
    return { do: 'record', fact: giveUp(fleet, instance, 'join', reason, nowMs) };
  }
  if (instance.state === 'ALLOCATED') return { do: 'wait', untilMs: joinByMs };
  return (instance.retryAtMs ?? 0) > nowMs ? { do: 'wait', untilMs: instance.retryAtMs } : { do: 'launch' };
}

function whileJoined(instance: Instance, node: NodeFacts): Step {
  const drained = node.drain?.reason;
  const leaving = drained === 'idle' || drained === 'preemption';
  if (!instance.drain) {
    // A node that is drained for maintenance is wanted back.
    if (!leaving) return WAIT;
    const data = {
      ...about(instance),
      cause: 'drained',
      reason: `its node has a drain of reason ${drained}`,
    } as const;
    return { do: 'record', fact: { type: 'instance.draining', data } };
  }
  if (leaving && !node.holdsWork) return { do: 'dismiss', reason: instance.drain.reason };
  if (instance.drain.cause === 'notice') return drained === 'preemption' ? WAIT : { do: 'drain' };
  if (leaving) return WAIT;
  if (instance.drain.cause === 'idle' && !drained && !node.holdsWork) return { do: 'drain' };
  const reason = node.holdsWork ? 'its node holds work' : 'its drain was lifted or replaced';
  return { do: 'record', fact: keep(instance, reason) };
}

/**
 * What an instance needs next. It depends on state alone, never on which call came last, so that
 * a new leader carries on from wherever the old one was killed.
 */
export function nextStep(fleet: Fleet, instance: Instance, node: NodeFacts | undefined, nowMs: number): Step {
  switch (instance.state) {
    case 'REQUESTED':
    case 'ALLOCATED':
      return whileBooting(fleet, instance, node, nowMs);
    case 'RUNNING':
    case 'DRAINING':
      if (node?.state === 'ALIVE' || node?.state === 'DRAINING') return whileJoined(instance, node);
      return {
        do: 'dismiss',
        reason: instance.drain?.reason ?? (node?.state === 'DEAD' ? 'its node died' : 'its node was retired'),
      };
    case 'TERMINATING':
      return (instance.retryAtMs ?? 0) > nowMs
        ? { do: 'wait', untilMs: instance.retryAtMs }
        : { do: 'terminate' };
    case 'TERMINATED':
      return WAIT;
  }
}
