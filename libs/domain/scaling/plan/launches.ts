import type { NodeType } from '#contracts';
import type { Fleet } from '../fleet.js';
import type { Plan } from './plan.js';

/** The planned launches that may be requested now: so many of each type that `inFlight` await their provider. */
export function dueLaunches(
  { draft }: Plan,
  fleet: Fleet,
  inFlight: number,
): { type: NodeType; reason: string }[] {
  const flying = new Map<string, number>();
  const fly = (type: string): number => flying.set(type, (flying.get(type) ?? 0) + 1).get(type) ?? 0;
  for (const { state, spec } of fleet.instances.values()) if (state === 'REQUESTED') fly(spec.name);
  const due = [];
  for (const { supply, count, work } of draft.launches) {
    const { type } = supply.mould;
    for (let left = supply.problem ? 0 : count; left > 0 && fly(type.name) <= inFlight; left--)
      due.push({
        type,
        reason: work ? `for ${work.kind} ${work.name}` : `to keep the minimum of ${type.min}`,
      });
  }
  return due;
}

/** The nodes on which the plan seats anything. */
export function neededNodes({ draft }: Plan): Set<string> {
  const needed = new Set<string>();
  for (const all of draft.seats.values())
    for (const { nodes } of all) for (const node of nodes) needed.add(node);
  return needed;
}
