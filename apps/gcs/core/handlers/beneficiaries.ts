// What victims made room for. Their events hold only a position, since the work may be another project's.
import { ledgerFormat, type PreemptionCause, type WorkReference } from '#contracts';
import { entryAt } from '#runtime';
import { sees } from '../access/caller.js';
import type { Call } from '../call.js';
import { relatedJobs } from './related-jobs.js';

/** Each costs a read of the store. */
const MAX_CAUSES = 100;

async function beneficiaryAt({ term, caller }: Call, position: number): Promise<WorkReference | undefined> {
  const entry = await entryAt(term.ports.store, position);
  const event = entry && ledgerFormat.decode(entry);
  if (event?.type !== 'preemption.reserved') return undefined;
  const { job, group, project } = event.data;
  return sees(caller, { project }) ? { job, group, project } : {};
}

/** Adds `madeRoomFor` to those that were preempted, as far as the caller may see it. */
export async function withBeneficiaries<Victim extends { preempted?: PreemptionCause }>(
  call: Call,
  victims: readonly Victim[],
): Promise<(Victim & { madeRoomFor?: WorkReference })[]> {
  const found = new Map<number, WorkReference | undefined>();
  for (const { preempted } of victims)
    if (preempted && !found.has(preempted.causePosition) && found.size < MAX_CAUSES)
      found.set(preempted.causePosition, await beneficiaryAt(call, preempted.causePosition));
  const jobs = await relatedJobs(
    call,
    [...found.values()].flatMap((work) => work?.job ?? []),
  );
  return victims.map((victim) => {
    const work = victim.preempted && found.get(victim.preempted.causePosition);
    if (!work) return victim;
    return { ...victim, madeRoomFor: { ...work, name: jobs.find(({ id }) => id === work.job)?.name } };
  });
}
