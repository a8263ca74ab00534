import { append, type Draw, type Need, Numbering, type Offer, type State } from './model.js';

const REFINEMENTS = 2;

function mix(a: number, b: number): number {
  const product = Math.imul(a ^ (a >>> 15) ^ Math.imul(b, 0x9e3779b1), 0x85ebca6b);
  return (product ^ (product >>> 13)) + 1;
}

const hash = (amount: bigint): number => Number(amount % 2147483647n);

/** The needs and their offers, ordered by what they are connected to rather than by their numbers. */
function inShapeOrder({ needs, left }: State): { need: Need; offers: Offer[] }[] {
  // A supply is kept under its number, and an attribute's value under the complement of its own.
  let colours = new Map<number, number>();
  let shapes: { need: Need; colour: number; offers: { offer: Offer; colour: number }[] }[] = [];
  const drawColour = (sum: number, { supply, amount }: Draw): number =>
    mix(sum, mix(hash(amount), colours.get(supply) ?? hash(left[supply] ?? 0n)));
  for (let round = 0; round <= REFINEMENTS; round++) {
    const next = new Map<number, number>();
    shapes = needs.map((need) => {
      const offers = need.offers.map((offer) => {
        const drawn = offer.opening.reduce(drawColour, offer.draws.reduce(drawColour, 0));
        return { offer, colour: offer.values.reduce((sum, it) => mix(sum, colours.get(~it) ?? 0), drawn) };
      });
      const colour = offers.reduce((sum, it) => (sum + mix(it.colour, need.count)) | 0, 0);
      for (const { offer, colour: own } of round < REFINEMENTS ? offers : []) {
        const paint = (key: number): unknown => next.set(key, ((next.get(key) ?? 0) + mix(own, colour)) | 0);
        for (const { supply } of offer.draws) paint(supply);
        for (const { supply } of offer.opening) paint(supply);
        for (const value of offer.values) paint(~value);
      }
      return { need, colour, offers };
    });
    colours = next;
  }
  return shapes
    .sort((a, b) => a.offers.length - b.offers.length || a.colour - b.colour)
    .map(({ need, offers }) => ({
      need,
      offers: offers.sort((a, b) => a.colour - b.colour).map(({ offer }) => offer),
    }));
}

/**
 * Spells out the whole state with everything renamed in order of appearance. States with one spelling
 * differ only in names, so one failure stands for them all: identical claims, islands or GPUs are not
 * tried in every order. The hashes only choose the order; a collision costs time, never an answer.
 */
export function shapeOf(state: State): string {
  const supplies = new Numbering<number>();
  const values = new Numbering<number>();
  const matches = new Numbering<number>();
  const shared = new Numbering<number>();
  const spell = ({ supply, amount }: Draw): string =>
    `${supplies.of(supply)}:${amount}/${state.left[supply]}`;
  const spellOffer = (offer: Offer): string => {
    const opening = offer.opening.length > 0 ? `${shared.of(offer.device)}<${offer.opening.map(spell)}` : '';
    return `${offer.draws.map(spell)}=${offer.values.map((it) => values.of(it))}>${opening}`;
  };
  return inShapeOrder(state)
    .map(({ need, offers }) => {
      const constraints = need.matches.map((it) => matches.of(it));
      return `${need.count}@${constraints}(${offers.map(spellOffer).sort().join(' ')})`;
    })
    .join('');
}

/**
 * A need's offers, grouped into kinds: devices that the same needs could take at the same price. Whatever
 * is true of one device of a kind is true of the others, so only one is ever tried.
 */
export function kindsOf({ needs, left }: State, taker: Need): Offer[][] {
  const owners = new Map<number, number>();
  const SEVERAL = -1;
  for (const { offers } of needs)
    for (const { device, draws, opening } of offers)
      for (const { supply } of [...draws, ...opening])
        owners.set(supply, (owners.get(supply) ?? device) === device ? device : SEVERAL);
  const spell = ({ supply, family, amount }: Draw): string =>
    owners.get(supply) === SEVERAL ? `${supply}:${amount}` : `${family}:${amount}/${left[supply]}`;
  const roles = new Map<number, string[]>();
  for (const { id, offers } of needs)
    for (const { device, draws, opening } of offers)
      append(roles, device, `${id}(${draws.map(spell)})(${opening.map(spell)})`);
  const kinds = new Map<string, Offer[]>();
  for (const offer of taker.offers) append(kinds, `${roles.get(offer.device)}`, offer);
  return [...kinds.values()];
}
