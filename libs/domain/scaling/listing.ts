import type { ScalingFact } from '#contracts';
import { about, type Fleet, type Instance } from './fleet.js';
import { giveUp } from './lifecycle.js';

/** One machine in a provider's listing. */
export interface ListedInstance {
  instance: string;
  providerId: string;
  /** A spot notice: when the provider takes the machine back. */
  preemptAtMs?: number;
  /** The provider's word that nothing runs on the machine, nor ever will. To be left out of a listing is no such word. */
  gone?: boolean;
}

/** For each instance, how many listings in a row have disagreed with its state. */
export type MismatchCounts = ReadonlyMap<string, number>;

/** Listings lag and skip, so one that disagrees proves nothing. */
const CONFIRMING_LISTINGS = 3;

function factsOf(instance: Instance, { providerId, preemptAtMs }: ListedInstance): ScalingFact[] {
  const facts: ScalingFact[] = [];
  if (instance.providerId === undefined)
    facts.push({ type: 'instance.allocated', data: { ...about(instance), providerId } });
  const joined = instance.state === 'RUNNING' || instance.state === 'DRAINING';
  if (preemptAtMs !== undefined && joined && instance.drain?.cause !== 'notice') {
    const reason = `its provider takes it back at ${new Date(preemptAtMs).toISOString()}`;
    facts.push({
      type: 'instance.draining',
      data: { ...about(instance), cause: 'notice', deadlineAtMs: preemptAtMs, reason },
    });
  }
  return facts;
}

/**
 * What follows from a provider's listing. A machine that the fleet never asked for is not looked at,
 * and a node that has joined is judged by its keepalives alone.
 */
export function reconcileListing(
  fleet: Fleet,
  provider: { name: string; listLagMs: number },
  listing: readonly ListedInstance[],
  before: MismatchCounts,
  nowMs: number,
): { facts: ScalingFact[]; lingering: Instance[]; gone: ReadonlySet<string>; mismatches: MismatchCounts } {
  const listed = new Map(listing.flatMap((machine) => (machine.gone ? [] : [[machine.instance, machine]])));
  const gone = new Set(listing.map(({ instance }) => instance).filter((id) => !listed.has(id)));
  const mismatches = new Map<string, number>();
  /** Counts one more, and says whether that is enough to act on. */
  const confirmMismatch = ({ id }: Instance): boolean => {
    const times = (before.get(id) ?? 0) + 1;
    if (times < CONFIRMING_LISTINGS) mismatches.set(id, times);
    return times >= CONFIRMING_LISTINGS;
  };
  const facts = [...fleet.instances.values()].flatMap((instance) => {
    if (instance.spec.provider !== provider.name) return [];
    const machine = listed.get(instance.id);
    if (machine) return factsOf(instance, machine);
    if (instance.state !== 'ALLOCATED' || instance.givenUp !== undefined) return [];
    if (gone.has(instance.id))
      return [giveUp(fleet, instance, 'join', 'its machine ended as it booted', nowMs)];
    const lost = nowMs >= instance.changedAtMs + provider.listLagMs && confirmMismatch(instance);
    return lost ? [giveUp(fleet, instance, 'join', 'its provider no longer lists it', nowMs)] : [];
  });
  const lingering = [...listed.keys()]
    .flatMap((id) => fleet.ended.get(id) ?? [])
    .filter((instance) => instance.spec.provider === provider.name && confirmMismatch(instance));
  return { facts, lingering, gone, mismatches };
}
