import {
  type Account,
  type Bundle,
  guarantorFor,
  type Line,
  pathOf,
  reservationBinds,
} from '../../cluster/index.js';
import type { Entry, Subqueue } from '../queue/entry.js';
import type { Departures, Start } from './departures.js';
import type { ReservedRoom } from './room.js';

/** Room for starving work: on nodes, or in bundles, or neither; and under each limit that is over it. */
export interface Reservation extends Start {
  readonly entry: Entry;
  /** Its place among the reservations. */
  readonly rank: number;
  readonly departures: Departures;
  readonly nodes: ReadonlyMap<string, ReservedRoom>;
  readonly bundles: ReadonlySet<Bundle>;
  /** The owners who have been behind it. */
  readonly passed: Set<Account>;
}

export function limitedAccountsOf({ subqueue, requestClass }: Entry): Account[] {
  return requestClass.group === undefined
    ? pathOf(subqueue.account).filter(({ limit }) => limit.size > 0)
    : [];
}

/** The reservations of one review, by what they are on. */
export class ReservationTable {
  readonly bySubqueue = new Map<Subqueue, Reservation>();
  readonly onNodes: Reservation[] = [];
  readonly byAccount = new Map<Account, Reservation[]>();
  readonly byGroup = new Map<string, Reservation>();

  constructor(reservations: Iterable<Reservation> = []) {
    for (const reservation of reservations) this.add(reservation);
  }

  add(reservation: Reservation): void {
    const { entry, nodes } = reservation;
    const { group } = entry.requestClass;
    this.bySubqueue.set(entry.subqueue, reservation);
    if (nodes.size > 0) this.onNodes.push(reservation);
    if (group !== undefined) this.byGroup.set(group, reservation);
    for (const account of limitedAccountsOf(entry))
      this.byAccount.set(account, [...(this.byAccount.get(account) ?? []), reservation]);
  }

  /** Those that may want the same room as the entry. */
  rivalsOf(entry: Entry): Reservation[] {
    const { group } = entry.requestClass;
    if (group !== undefined) return [this.byGroup.get(group) ?? []].flat();
    return [
      ...this.onNodes,
      ...limitedAccountsOf(entry).flatMap((account) => this.byAccount.get(account) ?? []),
    ];
  }

  /** Work that has a reservation of its own is bound only by those before it. A guarantee does not wait for one that is stalled. */
  binds(reservation: Reservation, entry: Entry, line: Line): boolean {
    const ownRank = this.bySubqueue.get(entry.subqueue)?.rank ?? Infinity;
    if (reservation.rank >= ownRank) return false;
    if (reservation.isStalled && guarantorFor(entry.pending, line.assumed)) return false;
    return reservationBinds(line, reservation.entry, entry, reservation.passed);
  }
}
