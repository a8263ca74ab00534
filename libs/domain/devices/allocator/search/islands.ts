import type { Meter } from '../stop.js';
import { biddersByFamily, cheapest, fitFamily, roomFor, total } from './bounds.js';
import { append, DEVICES, leastOf, type Need, type Offer, sizeOf, type State } from './model.js';

/** Each measure is a pass over the state, so only the first few of each sort are taken. */
const MAX_MEASURES = 4;

/** Needs that must go to one island, and what is left of them on each island that has enough for each. */
type Party = Map<number, Need[]>;

/** A way to weigh devices, and how much weight some devices could bear together. */
interface Measure {
  readonly weight: (offer: Offer) => bigint;
  readonly room: (offers: readonly Offer[]) => bigint;
}

function partiesOf(needs: readonly Need[]): Party[] {
  const governed = new Map<number, Need[]>();
  const islandOf = new Map<number, number | undefined>();
  for (const need of needs) {
    if (need.matches[0] === undefined) continue;
    append(governed, need.matches[0], need);
    for (const { device, values } of need.offers) islandOf.set(device, values[0]);
  }
  if (governed.size < 2) return [];
  const parties = [...governed.values()].map((members) => {
    const party: Party = new Map();
    for (const need of members) {
      const byIsland = new Map<number, Offer[]>();
      for (const offer of need.offers) append(byIsland, offer.values[0], offer);
      for (const [island, offers] of byIsland)
        if (offers.length >= need.count) append(party, island, { ...need, offers });
    }
    return new Map([...party].filter(([, served]) => served.length === members.length));
  });
  for (const need of needs.filter(({ matches }) => matches.length === 0)) {
    const [home, ...others] = new Set(need.offers.map(({ device }) => islandOf.get(device)));
    if (home !== undefined && others.length === 0) parties.push(new Map([[home, [need]]]));
  }
  return parties;
}

/** Counts all devices, then only those that one need accepts, then what they draw on each counter. */
function measuresOf(needs: readonly Need[], left: State['left']): Measure[] {
  const rooms = (offers: readonly Offer[]): Map<number, { most: number; usable: bigint }> => {
    const everything: Need = { id: 0, count: offers.length, offers, matches: [] };
    const families = [...biddersByFamily({ needs: [everything], left })].map(([family, bidders]) => {
      const { seats, usable } = roomFor(bidders, left);
      const unlimited = offers.length - (bidders[0]?.count ?? 0);
      return [
        family,
        { most: [...seats.values()].reduce((sum, it) => sum + it, unlimited), usable },
      ] as const;
    });
    return new Map(families);
  };
  const counting = (counts: (offer: Offer) => boolean): Measure => ({
    weight: (offer) => (counts(offer) ? 1n : 0n),
    room: (offers) =>
      BigInt(Math.min(offers.length, ...[...rooms(offers.filter(counts)).values()].map(({ most }) => most))),
  });
  const least = new Map(leastOf(needs.flatMap(({ offers }) => offers)).map((it) => [it.device, it.draws]));
  const drawing = (family: number): Measure => ({
    weight: ({ device }) => least.get(device)?.find((it) => it.family === family)?.amount ?? 0n,
    room: (offers) => rooms(offers).get(family)?.usable ?? 0n,
  });
  const tastes = needs
    .filter(({ matches, offers }) => matches.length > 0 && offers.length < least.size)
    .map(({ offers }) => offers.map(({ device }) => device));
  const unlike = [...new Map(tastes.map((devices) => [devices.join(), new Set(devices)])).values()];
  const families = new Set([...least.values()].flat().map(({ family }) => family));
  families.delete(DEVICES);
  return [
    counting(() => true),
    ...unlike.slice(0, MAX_MEASURES).map((devices) => counting(({ device }) => devices.has(device))),
    ...[...families].slice(0, MAX_MEASURES).map(drawing),
  ];
}

/**
 * The devices with one value of a matched attribute are an island, and the needs under one constraint must
 * all go to one island. That is bin packing, so the same counting applies: nine claims for eight devices
 * do not fit eight islands of fifteen. A need is counted under its first constraint only.
 */
export function islandsCanHold(state: State, meter: Meter): boolean {
  const needs = state.needs.filter(({ offers }) => offers.every((offer) => offer.exclusive));
  const parties = partiesOf(needs);
  if (parties.length === 0) return true;
  const offered = new Map<number, Offer[]>();
  for (const party of parties)
    for (const [island, members] of party)
      for (const offer of members.flatMap(({ offers }) => offers)) append(offered, island, offer);
  const islands = [...offered].map(([island, offers]) => [island, leastOf(offers)] as const);
  return measuresOf(needs, state.left).every(({ weight, room }) => {
    meter.spend(sizeOf(state) >> 1);
    const left: bigint[] = [];
    for (const [island, offers] of islands) left[island] = room(offers);
    const bidders = parties.map((party) => {
      const edges = [...party].map(([supply, members]) => ({
        supply,
        amount: total(members.flatMap(({ offers, count }) => cheapest(offers.map(weight), count))),
      }));
      for (const { supply, amount } of edges) if (amount > (left[supply] ?? 0n)) party.delete(supply);
      return { count: 1, edges: edges.filter(({ supply }) => party.has(supply)) };
    });
    return fitFamily(bidders, left, meter) !== undefined;
  });
}
