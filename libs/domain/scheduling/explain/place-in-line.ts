// Sums up the turns ahead of an entry, by rule and by whose they are.
import { type AmountOfWork, type PlaceInLine, sizeOfWork, type WorkAhead } from '#contracts';
import { isJob, partingOf } from '../../cluster/index.js';
import type { Entry } from '../queue/entry.js';
import type { Ahead } from './ahead.js';
import type { Inquiry } from './inquiry.js';
import { ITEMS_AT_ONCE, type Sliced } from './slices.js';

const SHOWN_KINDS = 5;
const NAMED = 3;

/** Of projects that the asker may not see, not even how many there are is told. */
function headingOf(
  inquiry: Inquiry,
  entry: Entry,
  other: Entry,
  rule: WorkAhead['rule'],
): Pick<WorkAhead, 'rule' | 'project' | 'owner' | 'shareOf'> {
  const { project, owner, account } = other.pending.owner;
  if (!inquiry.sees(project)) return { rule };
  if (project === entry.pending.owner.project) return { rule, project, owner };
  const [side] = partingOf(account, entry.subqueue.account);
  return {
    rule,
    project,
    shareOf: rule === 'project-share' && side.project !== project ? side.project : undefined,
  };
}

/** A job counts under the rule of its first turn. */
export function* placeInLine(
  inquiry: Inquiry,
  entry: Entry,
  { turns, isCutShort }: Ahead,
): Sliced<PlaceInLine> {
  const kinds = new Map<string, WorkAhead>();
  const kindOf = new Map<object, WorkAhead>();
  for (const [at, { entry: other, count, rule }] of turns.entries()) {
    if (at % ITEMS_AT_ONCE === 0) yield;
    if (!rule) continue;
    const { owner, request } = other.pending;
    let kind = kindOf.get(owner);
    if (!kind) {
      const heading = headingOf(inquiry, entry, other, rule);
      const key = `${rule} ${heading.project ?? ''} ${heading.owner ?? ''}`;
      kind = kinds.get(key) ?? { ...heading, jobs: 0, tasks: 0, groups: 0, first: [] };
      kinds.set(key, kind);
      kindOf.set(owner, kind);
      kind[isJob(owner) ? 'jobs' : 'groups']++;
      if (kind.project !== undefined && kind.first.length < NAMED)
        kind.first.push(inquiry.referenceTo(owner));
    }
    if (isJob(owner)) kind.tasks += count * request.demands.length;
  }
  const all = [...kinds.values()].sort((a, b) => b.tasks + b.groups - a.tasks - a.groups);
  const sum = (field: keyof AmountOfWork): number => all.reduce((total, kind) => total + kind[field], 0);
  const total = { jobs: sum('jobs'), tasks: sum('tasks'), groups: sum('groups') };
  return {
    place: sizeOfWork(total) + 1,
    ...total,
    atLeast: isCutShort || undefined,
    ahead: all.slice(0, SHOWN_KINDS),
  };
}
