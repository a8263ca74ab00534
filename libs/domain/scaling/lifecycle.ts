// What an instance needs next, from its request to its end, and what follows when a step fails.
import type { Drain, NodeState, ScalingFact } from '#contracts';
import { isIdle, nodeStateOf, type Cluster } from '../cluster/index.js';
import { about, type Fleet, type Instance } from './fleet.js';

const LAUNCH_TRIES = 3;
const FIRST_RETRY_MS = 1000;
const FIRST_BACKOFF_MS = 10_000;
const LONGEST_PAUSE_MS = 600_000;

/** What the ledger says of an instance's node. */
export interface NodeFacts {
  state: NodeState;
  drain?: Drain;
  /** Attempts, bundles, or results that it keeps. */
  holdsWork: boolean;
  /** Its provider has given its word that the machine has ended. */
  gone?: boolean;
}

export type InstanceStep =
  | { do: 'wait'; untilMs?: number }
  | { do: 'record'; fact: ScalingFact }
  | { do: 'launch' }
  | { do: 'drain' }
  /** Its node is dead, and its tasks may still run or it keeps results. Ask the provider about the machine, and wait. */
  | { do: 'inquire' }
  /** Retire the node and revoke its token. Only that leads to `instance.terminating`. */
  | { do: 'dismiss'; reason: string; machineGone?: boolean }
  | { do: 'terminate' };

const WAIT: InstanceStep = { do: 'wait' };

export function nodeFactsOf(
  cluster: Cluster,
  { id }: Instance,
  gone: boolean,
  nowMs: number,
): NodeFacts | undefined {
  const node = cluster.nodes.get(id);
  return node && { state: nodeStateOf(node), drain: node.drain, holdsWork: !isIdle(node, nowMs), gone };
}

function doubled(firstMs: number, times: number): number {
  return Math.min(firstMs * 2 ** times, LONGEST_PAUSE_MS);
}

/** The instance will not come, and other types are preferred for a while. */
export function giveUp(
  fleet: Fleet,
  instance: Instance,
  step: 'launch' | 'join',
  reason: string,
  nowMs: number,
): ScalingFact {
  const { untilMs = 0, rounds = 0 } = fleet.backoffs.get(instance.spec.name) ?? {};
  // Launches that fail together are one round, and lengthen the backoff once.
  const backoffUntilMs = untilMs > nowMs ? untilMs : nowMs + doubled(FIRST_BACKOFF_MS, rounds);
  return { type: 'instance.failed', data: { ...about(instance), step, reason, backoffUntilMs } };
}

/**
 * After a failed launch the machine may exist all the same, so the call is repeated under its token before
 * another is asked for. A termination is never given up: the machine costs money until it succeeds.
 */
export function callFailed(
  fleet: Fleet,
  instance: Instance,
  step: 'launch' | 'terminate',
  reason: string,
  nowMs: number,
): ScalingFact {
  if (step === 'launch' && instance.failures + 1 >= LAUNCH_TRIES)
    return giveUp(fleet, instance, step, reason, nowMs);
  const retryAtMs = nowMs + doubled(FIRST_RETRY_MS, instance.failures);
  return { type: 'instance.failed', data: { ...about(instance), step, reason, retryAtMs } };
}

/** What a provider says of a machine that it was told to end. */
export type Termination = 'gone' | 'ending' | 'not-found';

/**
 * A provider that finds nothing may not have caught up with the launch yet, which came before it was first asked to end
 * the machine. `askingForMs` counts from then on a clock that cannot jump.
 */
export function hasEnded(
  instance: Instance,
  answer: Termination,
  listLagMs: number,
  askingForMs: number,
): boolean {
  if (answer !== 'not-found') return answer === 'gone';
  const neverMade = instance.refused && instance.providerId === undefined;
  return neverMade || askingForMs >= listLagMs;
}

export function keep(instance: Instance, reason: string): ScalingFact {
  return { type: 'instance.kept', data: { ...about(instance), reason } };
}

function whileBooting(
  fleet: Fleet,
  instance: Instance,
  node: NodeFacts | undefined,
  nowMs: number,
): InstanceStep {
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

function whileJoined(instance: Instance, node: NodeFacts): InstanceStep {
  const drained = node.drain?.reason;
  const leaving = drained === 'idle' || drained === 'preemption';
  if (!instance.drain) {
    // A node that is drained for maintenance is wanted back.
    if (!leaving) return WAIT;
    const reason = `its node has a drain of reason ${drained}`;
    const data = { ...about(instance), cause: 'drained', reason } as const;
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
export function nextStep(
  fleet: Fleet,
  instance: Instance,
  node: NodeFacts | undefined,
  nowMs: number,
): InstanceStep {
  // Ending the machine to be sure would kill tasks that a short partition leaves unharmed.
  if (node?.state === 'DEAD' && node.holdsWork && instance.state !== 'TERMINATING')
    return node.gone
      ? {
          do: 'dismiss',
          reason: 'its node died, and its provider says that the machine is gone',
          machineGone: true,
        }
      : { do: 'inquire' };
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
      // Nobody asks about such an instance unless listings keep showing it.
      return { do: 'dismiss', reason: 'its provider still lists it' };
  }
}
