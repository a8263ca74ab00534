import type { Demand } from '#contracts';
import { NodeTransaction, nodeList, placeAll, type NodeSource, type NodeInfo } from '../../fit/index.js';
import type { Draft } from './draft.js';
import { firstFit } from './first-fit.js';
import { hardestFirst, type Want } from './wants.js';
import type { Work } from './work.js';

type Terms = NonNullable<Work['together']>;

/** The scheduler's solver on a floor. Devices stay taken only if it succeeds. */
function solveOn(
  draft: Draft,
  floor: NodeSource,
  wants: readonly Want[],
  terms: Terms,
): NodeTransaction | undefined {
  const demands = wants.flatMap(({ demand, count }) => Array<Demand>(count).fill(demand));
  const devices = wants.some(({ demand }) => demand.claims) ? draft.fitter.devices : undefined;
  const purpose = wants[0]?.purpose ?? 'task';
  const trial = new NodeTransaction(floor, demands, { purpose, devices });
  const spots = placeAll(trial, { ...terms, purpose, demands });
  draft.fitter.steps += trial.steps;
  return typeof spots === 'string' ? undefined : trial;
}

/** Seats all in the free room, as the scheduler would, or none. */
export function seatInRoom(draft: Draft, wants: readonly Want[], terms: Terms): boolean {
  const trial = solveOn(draft, draft.room, wants, terms);
  if (!trial) return false;
  for (const vacancy of trial.changed.values()) draft.room.set(vacancy);
  const nodes = [...trial.changed.keys()];
  for (const want of wants) draft.seat(want, { nodes, count: want.count / nodes.length });
  return true;
}

function seatOnOneNewNode(draft: Draft, wants: readonly Want[], terms: Terms, work: Work): boolean {
  if (terms.survivors.length > 0) return false;
  for (const mould of draft.tiers().flatMap((tier) => tier.toSorted((a, b) => a.cost - b.cost))) {
    const trial = solveOn(draft, nodeList([mould.vacancy]), wants, terms);
    const left = trial?.changed.get(mould.vacancy.name);
    if (!trial || !left) continue;
    const { devices } = draft.fitter;
    const grants = trial.placements.flatMap((spot) => spot.devices ?? []);
    devices.release(grants.filter((grant) => !devices.isShared(grant)));
    const nodes = draft.launch(mould, 1, grants.length > 0 ? { ...left, inventory: 0 } : left, work);
    for (const want of wants) draft.seat(want, { nodes, count: want.count });
    return true;
  }
  return false;
}

/** What fits goes into the free room, and new nodes are planned for the rest: for all of it, or none. */
function seatAcross(draft: Draft, wants: readonly Want[], { strategy, survivors }: Terms): boolean {
  const apart = strategy === 'STRICT_SPREAD';
  const barred = new Set(apart ? survivors : []);
  const changed = new Map<string, NodeInfo>();
  const overlay = {
    get: (node: string) => (barred.has(node) ? undefined : (changed.get(node) ?? draft.room.get(node))),
    set(vacancy: NodeInfo): void {
      changed.set(vacancy.name, vacancy);
      if (apart) barred.add(vacancy.name);
    },
  };
  const from = draft.fitter.taken.length;
  const mostPerNode = apart ? 1 : Infinity;
  const fitted = wants
    .toSorted(hardestFirst)
    .map((want) => ({ want, ...firstFit(draft, want, overlay, mostPerNode) }));
  const rest = fitted.filter(({ left }) => left > 0).map(({ want, left }) => ({ want, count: left }));
  const packing = draft.pack(rest, mostPerNode);
  if (packing.unserved.length > 0) {
    draft.fitter.releaseFrom(from);
    return false;
  }
  for (const vacancy of changed.values()) draft.room.set(vacancy);
  for (const { want, seats } of fitted) draft.seats.set(want, seats);
  draft.adopt(packing);
  return true;
}

/** Seats a gang or group whole. A part of it would only keep nodes idle, so it then gets nothing. */
export function seatTogether(draft: Draft, work: Work, wants: readonly Want[], terms: Terms): boolean {
  if (terms.strategy === 'STRICT_PACK')
    return seatInRoom(draft, wants, terms) || seatOnOneNewNode(draft, wants, terms, work);
  // With one kind of bundle, first fit finds whatever the solver would.
  return (wants.length > 1 && seatInRoom(draft, wants, terms)) || seatAcross(draft, wants, terms);
}
