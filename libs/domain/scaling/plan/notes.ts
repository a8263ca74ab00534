import { counted, tally } from '../../fit/index.js';
import type { Draft } from './draft.js';
import type { Plan } from './plan.js';
import type { Supply } from './supply.js';
import type { Want } from './wants.js';
import type { Work } from './work.js';

/** Adds the nodes on which the work's share of the want sits, and says whether all of that has a seat. */
function collect(draft: Draft, want: Want, work: Work, into: Set<string>): boolean {
  const first = want.owners.findIndex((owner) => owner.work === work);
  const sum = (owners: Want['owners']): number => owners.reduce((total, { count }) => total + count, 0);
  const from = sum(want.owners.slice(0, first));
  const to = from + sum(want.owners.filter((owner) => owner.work === work));
  let at = 0;
  for (const { nodes, count } of draft.seats.get(want) ?? []) {
    for (const node of nodes) {
      if (at >= to) return true;
      if ((at += count) > from) into.add(node);
    }
  }
  return at > to - 0.5;
}

function waitingFor(draft: Draft, nodes: Set<string>): string | undefined {
  const counts = new Map<Supply, number>();
  for (const node of nodes) {
    const supply = draft.coming.get(node);
    if (supply) counts.set(supply, (counts.get(supply) ?? 0) + 1);
  }
  const parts = [...counts].map(
    ([{ mould, problem }, count]) =>
      `${counted(count, 'node')} of type ${mould.type.name}${problem ? ` (${problem})` : ''}`,
  );
  return parts.length > 0 ? `waiting for ${parts.join(' and ')}` : undefined;
}

function obstacle({ fitter, supplies }: Draft, work: Work, wants: readonly Want[]): string {
  const suited = new Set<string>();
  for (const want of wants) {
    const causes = supplies.map(({ mould }) => fitter.refusal(mould.vacancy, want));
    if (fitter.devices.isHard(want.demand))
      return 'the search for its devices timed out, so no node is launched for it';
    if (causes.every(Boolean)) return `no node type could serve it (${tally(causes, 'node type')})`;
    for (const [at, { mould }] of supplies.entries())
      if (!causes[at]) suited.add(`${mould.type.name} (max ${mould.type.max})`);
  }
  const types = [...suited].join(', ');
  if (work.together?.strategy === 'STRICT_PACK')
    return `no node that may still be launched holds all of it; each part fits ${types}`;
  if (wants.some(({ demand }) => demand.claims))
    return `the maximum of ${types}, or the devices that nodes share, allow no more`;
  return work.together
    ? `no node is launched, as the maximum of ${types} leaves too few for all of it`
    : `the maximum of ${types} allows no more nodes`;
}

/** What the plan does for the work, in a sentence. Nothing if present nodes have room for it. */
export function noteOn({ draft, wants }: Plan, work: Work): string | undefined {
  const own = wants.filter(({ owners }) => owners.some((owner) => owner.work === work));
  const reached =
    own.length > 0 && own.every((want) => draft.seats.has(want) || draft.fitter.devices.isHard(want.demand));
  if (!reached) return 'it is too far back in the queue to be planned for yet';
  const nodes = new Set<string>();
  const short = own.filter((want) => !collect(draft, want, work, nodes));
  const notes = [waitingFor(draft, nodes), short.length > 0 && obstacle(draft, work, short)];
  return notes.filter(Boolean).join('; ') || undefined;
}
