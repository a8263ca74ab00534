import { affordable, append, type Choice, type Need, type Offer, pay, type State } from './model.js';

/** The offers of the smallest island that has enough, so that large islands are kept for large needs. */
function smallestIsland(need: Need, offers: readonly Offer[]): readonly Offer[] {
  const islands = new Map<string, Offer[]>();
  for (const offer of offers) append(islands, offer.values.join(), offer);
  const enough = [...islands.values()].filter(({ length }) => length >= need.count);
  return enough.sort((a, b) => a.length - b.length)[0] ?? [];
}

/** Serves each need from its first offers and never goes back. A failure proves nothing. */
export function firstFit({ needs, left: before }: State): Choice[] | undefined {
  const left = [...before];
  const opened = new Set<number>();
  const matched = new Map<number, number | undefined>();
  const choices: Choice[] = [];
  const due = (offer: Offer): Offer => (opened.has(offer.device) ? { ...offer, opening: [] } : offer);
  for (const need of needs) {
    const agrees = ({ values }: Offer): boolean =>
      need.matches.every((match, at) => (matched.get(match) ?? values[at]) === values[at]);
    const usable = (offer: Offer): boolean => affordable(left, due(offer)) && agrees(offer);
    const goal = choices.length + need.count;
    for (const offer of need.matches.length > 0
      ? smallestIsland(need, need.offers.filter(usable))
      : need.offers) {
      if (choices.length === goal) break;
      if (!usable(offer)) continue;
      pay(left, [...offer.draws, ...due(offer).opening]);
      if (offer.opening.length > 0) opened.add(offer.device);
      for (const [at, match] of need.matches.entries()) matched.set(match, offer.values[at]);
      choices.push({ need: need.id, device: offer.device });
    }
    if (choices.length < goal) return undefined;
  }
  return choices;
}
