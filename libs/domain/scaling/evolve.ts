import type { ScalingFact } from '#contracts';
import type { Fleet, Instance } from './fleet.js';

const KEPT_ENDED = 2000;
const KEPT_BACKOFFS = 1000;
const KEPT_DECISIONS = 50;

function putLast<V>(map: Map<string, V>, key: string, value: V, kept: number): void {
  map.delete(key);
  map.set(key, value);
  for (const oldest of map.keys()) {
    if (map.size <= kept) break;
    map.delete(oldest);
  }
}

function fail(fleet: Fleet, instance: Instance, { data }: ScalingFact<'instance.failed'>): void {
  // A launch that merely fails is tried again, so one that is given up at the first try was refused.
  if (data.step === 'launch' && data.retryAtMs === undefined && instance.failures === 0)
    instance.refused = true;
  instance.failures++;
  instance.retryAtMs = data.retryAtMs;
  if (data.retryAtMs === undefined) instance.givenUp = data.reason;
  const before = fleet.backoffs.get(data.nodeType);
  if (data.backoffUntilMs === undefined || data.backoffUntilMs === before?.untilMs) return;
  const backoff = { rounds: (before?.rounds ?? 0) + 1, untilMs: data.backoffUntilMs, reason: data.reason };
  putLast(fleet.backoffs, data.nodeType, backoff, KEPT_BACKOFFS);
}

function change(fleet: Fleet, instance: Instance, fact: ScalingFact, atMs: number): void {
  const enter = (state: Instance['state']): void => {
    const cleared = { failures: 0, retryAtMs: undefined, givenUp: undefined, drain: undefined };
    Object.assign(instance, cleared, { state, changedAtMs: atMs });
  };
  switch (fact.type) {
    case 'instance.allocated':
      instance.providerId = fact.data.providerId;
      // The node may join before the provider has answered.
      if (instance.state === 'REQUESTED' && instance.givenUp === undefined) enter('ALLOCATED');
      return;
    case 'instance.running': {
      const backoff = fleet.backoffs.get(instance.spec.name);
      if (backoff) backoff.rounds = 0;
      return enter('RUNNING');
    }
    case 'instance.draining': {
      const { cause, deadlineAtMs, reason } = fact.data;
      enter('DRAINING');
      instance.drain = { cause, deadlineAtMs, reason };
      return;
    }
    case 'instance.kept':
      return enter('RUNNING');
    case 'instance.terminating':
      fleet.ended.delete(instance.id);
      fleet.instances.set(instance.id, instance);
      return enter('TERMINATING');
    case 'instance.terminated':
      fleet.instances.delete(instance.id);
      putLast(fleet.ended, instance.id, instance, KEPT_ENDED);
      return enter('TERMINATED');
    case 'instance.failed':
      return fail(fleet, instance, fact);
  }
}

export function evolveFleet(fleet: Fleet, event: ScalingFact & { time: string }): void {
  const { type, time, data } = event;
  const atMs = Date.parse(time);
  const { instance: id, nodeType } = data;
  const instance = fleet.instances.get(id) ?? fleet.ended.get(id);
  if (instance) change(fleet, instance, event, atMs);
  else if (event.type === 'instance.requested') {
    const times = { requestedAtMs: atMs, changedAtMs: atMs };
    fleet.instances.set(id, { id, spec: event.data.spec, state: 'REQUESTED', failures: 0, ...times });
  }
  if (!('reason' in data)) return;
  fleet.decisions.push({ type, time, instance: id, nodeType, reason: data.reason });
  if (fleet.decisions.length > KEPT_DECISIONS) fleet.decisions.shift();
}
