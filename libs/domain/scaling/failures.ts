import type { ScalingFact } from '#contracts';
import { about, type Fleet, type Instance } from './fleet.js';

const LAUNCH_TRIES = 3;
const FIRST_RETRY_MS = 1000;
const FIRST_BACKOFF_MS = 10_000;
const LONGEST_PAUSE_MS = 600_000;

type Failed = ScalingFact<'instance.failed'>;

function doubled(firstMs: number, times: number): number {
  return Math.min(firstMs * 2 ** times, LONGEST_PAUSE_MS);
}

/** Launches that fail together are one round, and lengthen the backoff once. */
function backoffUntilMs(fleet: Fleet, { spec }: Instance, nowMs: number): number {
  const { untilMs = 0, rounds = 0 } = fleet.backoffs.get(spec.name) ?? {};
  return untilMs > nowMs ? untilMs : nowMs + doubled(FIRST_BACKOFF_MS, rounds);
}

function retryAtMs({ failures }: Instance, nowMs: number): number {
  return nowMs + doubled(FIRST_RETRY_MS, failures);
}

/** The instance will not come, and other types are preferred for a while. */
export function giveUp(
  fleet: Fleet,
  instance: Instance,
  step: 'launch' | 'join',
  reason: string,
  nowMs: number,
): Failed {
  return {
    type: 'instance.failed',
    data: { ...about(instance), step, reason, backoffUntilMs: backoffUntilMs(fleet, instance, nowMs) },
  };
}

/** The machine may exist all the same, so the launch is repeated under its token before another is asked for. */
export function launchFailed(fleet: Fleet, instance: Instance, reason: string, nowMs: number): Failed {
  if (instance.failures + 1 >= LAUNCH_TRIES) return giveUp(fleet, instance, 'launch', reason, nowMs);
  return {
    type: 'instance.failed',
    data: { ...about(instance), step: 'launch', reason, retryAtMs: retryAtMs(instance, nowMs) },
  };
}

/** A termination is never given up: the machine costs money until it succeeds. */
export function terminationFailed(instance: Instance, reason: string, nowMs: number): Failed {
  return {
    type: 'instance.failed',
    data: { ...about(instance), step: 'terminate', reason, retryAtMs: retryAtMs(instance, nowMs) },
  };
}
