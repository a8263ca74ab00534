// Chooses all reservations anew, for the starving work in the order of the line.
import {
  addAmounts,
  Assumed,
  type Cluster,
  excessOf,
  isJob,
  type Line,
  needOfPending,
} from '../../cluster/index.js';
import type { NodeInfo } from '../../fit/index.js';
import { clearedNodes, ownBundles, placeOnCleared, unreported } from '../nodes/cleared.js';
import type { Entry, RequestClass } from '../queue/entry.js';
import { Departures, type Start } from './departures.js';
import { reserveBundles } from './in-group.js';
import { type NodeReservation, reserveNodes } from './on-nodes.js';
import { limitedAccountsOf, type Reservation, ReservationTable } from './reservation.js';
import type { ReservedRoom } from './room.js';
import { startUnderLimits } from './under-limits.js';

/** Nodes that a review may look at without finding room. */
const MAX_LOOKS_IN_VAIN = 40_000;
/** Attempts and bundles cost this much less than a look at a node. */
const CHEAPER = 10;

export interface ReviewOptions {
  readonly cluster: Cluster;
  readonly present: ReadonlyMap<string, NodeInfo>;
  readonly hasExclusive: boolean;
  readonly line: Line;
  readonly holdAfterMs: number;
  readonly maxOnNodes: number;
  readonly previous: ReservationTable;
  /** Whether the nodes could hold a class if they were empty. */
  readonly couldFit: WeakMap<RequestClass, boolean>;
}

type Room = Start & Partial<Pick<Reservation, 'nodes' | 'bundles'>>;

export class Review {
  readonly table = new ReservationTable();
  /** What it has cost, in looks at a node. */
  looks = 0;
  /** It ran out of looks, and the next review will get further. */
  isCutShort = false;
  private looksInVain = 0;
  private readonly seen = new Set<Entry>();
  private readonly failed = new Set<RequestClass>();
  private readonly rooms = new Map<string, ReservedRoom>();
  private readonly onNodes = new Map<string, number>();
  private readonly underLimits = new Assumed();

  constructor(private readonly options: ReviewOptions) {}

  /** Reservations that it has been behind come first. */
  consider(entry: Entry): void {
    const { previous, line } = this.options;
    if (this.seen.has(entry)) return;
    this.seen.add(entry);
    for (const rival of previous.rivalsOf(entry))
      if (rival.passed.has(entry.subqueue.account) && previous.binds(rival, entry, line))
        this.consider(rival.entry);
    if (!this.table.bySubqueue.has(entry.subqueue)) this.reserve(entry);
  }

  private reserve(entry: Entry): void {
    const { cluster, previous, line, holdAfterMs } = this.options;
    const { pending, subqueue, requestClass } = entry;
    const { group } = requestClass;
    const before = previous.bySubqueue.get(subqueue);
    const departures = new Departures(cluster, entry, line.nowMs, holdAfterMs);
    let room: Room | undefined;
    if (group === undefined) room = this.roomOutsideGroups(entry, departures, before);
    else if (isJob(pending.owner) && !this.table.byGroup.has(group)) {
      this.looks += (cluster.groups.get(group)?.bundles.length ?? 0) / CHEAPER;
      room = reserveBundles(cluster, entry, pending.owner, departures, before?.bundles);
    }
    if (!room) return;
    const [rank, passed] = [
      this.table.bySubqueue.size,
      before?.entry === entry ? before.passed : new Set<never>(),
    ];
    this.table.add({ nodes: new Map(), bundles: new Set(), ...room, entry, rank, departures, passed });
    if (group === undefined) this.underLimits.add(subqueue.account, needOfPending(pending));
  }

  /** Work that a limit stops keeps no node from other projects. */
  private roomOutsideGroups(
    entry: Entry,
    departures: Departures,
    before: Reservation | undefined,
  ): Room | undefined {
    const { account } = entry.subqueue;
    const need = needOfPending(entry.pending);
    const excess = excessOf(account, need, this.underLimits);
    if (!excess) return this.roomOnNodes(entry, departures, before);
    const isTaken = limitedAccountsOf(entry).some(
      (limited) => limited === excess.account && this.table.byAccount.has(limited),
    );
    if (isTaken || excess.needed > excess.limit || this.options.couldFit.get(entry.requestClass) === false)
      return undefined;
    const { attempts, ...start } = startUnderLimits(entry, departures);
    this.looks += attempts / CHEAPER;
    // What fills the limit may be work that was let into its own gap.
    if (before?.nodes.size && start.atMs <= before.atMs) return this.roomOnNodes(entry, departures, before);
    return start.atMs < Infinity ? start : undefined;
  }

  private roomOnNodes(
    entry: Entry,
    departures: Departures,
    before: Reservation | undefined,
  ): NodeReservation | undefined {
    const { cluster, present, maxOnNodes, couldFit } = this.options;
    const { requestClass, pending } = entry;
    const isSpent = this.looksInVain > MAX_LOOKS_IN_VAIN && !before;
    if (isSpent || this.table.onNodes.length >= maxOnNodes || couldFit.get(requestClass) === false)
      return undefined;
    const need = needOfPending(pending);
    const { capacity } = cluster.shares;
    const isBeyond = [...this.onNodes].some(
      ([resource, amount]) => amount + (need.get(resource) ?? 0) > (capacity.get(resource) ?? Infinity),
    );
    if (isBeyond || this.failed.has(requestClass)) return undefined;
    const timeline = { cluster, present, departures, earlierOn: (node: string) => this.rooms.get(node) };
    const reserved = reserveNodes(entry, timeline, before?.nodes);
    this.looks += 2 * present.size;
    if (!reserved) return void this.noteFailure(entry);
    for (const [node, room] of reserved.nodes) this.rooms.set(node, room);
    addAmounts(this.onNodes, need);
    return reserved;
  }

  private noteFailure({ requestClass, pending }: Entry): void {
    const { cluster, present, hasExclusive, couldFit } = this.options;
    // With maintenance ahead, shorter work of the class may fit; on exclusive nodes, another project's.
    if (cluster.expiring.size === 0 && !hasExclusive) this.failed.add(requestClass);
    this.looks += 3 * present.size + CHEAPER;
    this.looksInVain += 5 * present.size + CHEAPER;
    if (couldFit.has(requestClass)) return;
    const nodes = clearedNodes(cluster, present, ownBundles(pending.owner))
      .filter(({ draining }) => !draining)
      .map(unreported);
    const fits = typeof placeOnCleared(cluster, requestClass, nodes) !== 'string';
    couldFit.set(requestClass, fits);
    this.isCutShort ||= !fits && this.looksInVain > MAX_LOOKS_IN_VAIN;
  }
}
