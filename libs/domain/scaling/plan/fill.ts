import type { DeviceGrant } from '#contracts';
import type { NodeInfo } from '../../fit/index.js';
import type { Fitter } from './fitter.js';
import type { Mould } from './moulds.js';
import { mayHold } from './room.js';
import type { Want } from './wants.js';

export interface FillRules {
  readonly mostPerNode: number;
  /** How many wants that do not fit are passed over before a node counts as full. */
  readonly lookahead: number;
  /** Fewer than fit may leave room that others use better. */
  readonly mostOfHead: number;
}

/** A want during one packing. */
export interface Item {
  readonly want: Want;
  readonly count: number;
  left: number;
  /** What serving one is worth, in the units of a mould's cost. */
  worth: number;
  next: Item | undefined;
}

/** One way to fill one new node. */
export interface Filling {
  readonly mould: Mould;
  readonly seated: { readonly item: Item; readonly count: number }[];
  readonly rest: NodeInfo;
  readonly worth: number;
  /** Devices that other nodes reach too, so that a second node cannot be filled the same way. */
  readonly shared: readonly DeviceGrant[];
}

/** Seats items in their order from `head` on, and then from `filler` on. Nothing, if the head does not fit. */
export function fill(
  fitter: Fitter,
  mould: Mould,
  head: Item,
  filler: Item | undefined,
  rules: FillRules,
): Filling {
  const from = fitter.taken.length;
  const seated: Filling['seated'] = [];
  let [rest, worth, seats] = [mould.vacancy, 0, 0];
  for (const first of [head, filler]) {
    for (let item = first, misses = 0; item && misses < rules.lookahead; item = item.next) {
      while (item.next?.left === 0) item.next = item.next.next;
      const most = Math.min(
        item.left,
        rules.mostPerNode - seats,
        item === head && item.next ? rules.mostOfHead : Infinity,
      );
      let count = 0;
      for (; count < most && mayHold(rest.free, item.want.demand); count++) {
        const after = fitter.seat(rest, item.want);
        if (typeof after === 'string') break;
        rest = after;
      }
      if (count > 0) seated.push({ item, count });
      else if (item === head) return { mould, seated, rest, worth, shared: [] };
      else misses++;
      seats += count;
      worth += count * item.worth;
    }
  }
  const shared = fitter.releaseFrom(from).filter((grant) => fitter.devices.isShared(grant));
  return { mould, seated, rest, worth, shared };
}
