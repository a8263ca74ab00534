import type { Draft } from './draft.js';
import { firstFit } from './first-fit.js';
import { hardestFirst, type Portion, type Want } from './wants.js';

/** Seats each task on its own: in free room if there is any, and else on new nodes. This comes last in a draft. */
export function seatLoose(draft: Draft, wants: readonly Want[]): void {
  const portions: Portion[] = [];
  const left = new Map<Want, number>();
  const hasRoom = !draft.room.isEmpty;
  for (const want of hasRoom ? wants.toSorted(hardestFirst) : []) {
    if (draft.isExhausted) break;
    const fitted = firstFit(draft, want, draft.room);
    draft.seats.set(want, fitted.seats);
    left.set(want, fitted.left);
  }
  for (const want of wants) {
    const count = hasRoom ? left.get(want) : want.count;
    if (count && !draft.fitter.devices.isHard(want.demand)) portions.push({ want, count });
  }
  draft.keepsRoom = false;
  const packing = draft.pack(portions, Infinity);
  draft.adopt(packing);
  for (const { want } of packing.unserved) if (!draft.seats.has(want)) draft.seats.set(want, []);
}
