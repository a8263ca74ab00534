import type { Demand } from '#contracts';
import { demandKey } from '../solver/kinds.js';
import type { Ask } from './ask.js';
import { Heap, type Slotted } from './heap.js';
import { compareLanes, type Lane } from './work.js';

/** No lane of a shelf can use a node that none of these demands fits on. */
export type Least = Pick<Ask, 'distinct' | 'purpose'>;

interface Shelf extends Slotted {
  readonly key: string;
  readonly least: Least;
  readonly unasked: Heap<Lane>;
  /** Lanes that have been tried since room was last freed for this shelf. */
  readonly asked: Set<Lane>;
}

/** Keeps the three highest bits. */
function roundedDown(amount: number): number {
  const step = 2 ** Math.max(0, Math.floor(Math.log2(amount)) - 2);
  return amount - (amount % step);
}

function leastOf(demand: Demand): Demand {
  return {
    ...demand,
    cpuMillis: roundedDown(demand.cpuMillis),
    memoryBytes: roundedDown(demand.memoryBytes),
  };
}

/**
 * Blocked lanes, shelved by rough size. When a node frees, every lane that would fit there could be woken,
 * though the first takes the room; with a shape for each job that is a scan of the queue for each event.
 * So a shelf gives up its lanes one at a time, in order, and only while the freed room might serve them.
 */
export class Shelves {
  private readonly shelves = new Map<string, Shelf>();
  private readonly shelfOf = new Map<Lane, Shelf>();
  private readonly open = new Heap<Shelf>(({ unasked: { first: a } }, { unasked: { first: b } }) =>
    a && b ? compareLanes(a, b) : 0,
  );

  get size(): number {
    return this.shelfOf.size;
  }

  has(lane: Lane): boolean {
    return this.shelfOf.has(lane);
  }

  lanes(): Iterable<Lane> {
    return this.shelfOf.keys();
  }

  /** The lane's first work must not change while it is on a shelf. */
  add(lane: Lane): void {
    const least = { purpose: lane.ask.purpose, distinct: lane.ask.distinct.map(leastOf) };
    const key = `${least.purpose} ${least.distinct.map(demandKey).join(';')}`;
    const shelf = this.shelves.get(key) ?? {
      key,
      least,
      unasked: new Heap(compareLanes),
      asked: new Set(),
      slot: -1,
    };
    this.shelves.set(key, shelf);
    this.shelfOf.set(lane, shelf);
    shelf.asked.add(lane);
  }

  delete(lane: Lane): void {
    const shelf = this.shelfOf.get(lane);
    if (!shelf) return;
    this.shelfOf.delete(lane);
    if (!shelf.asked.delete(lane)) shelf.unasked.delete(lane);
    if (!shelf.unasked.first) this.open.delete(shelf);
    else if (shelf.slot >= 0) this.open.put(shelf);
    if (!shelf.unasked.first && shelf.asked.size === 0) this.shelves.delete(shelf.key);
  }

  /** Room was freed: opens the shelves that it suits. */
  offer(suits: (least: Least) => boolean): void {
    for (const shelf of this.shelves.values()) {
      if (!suits(shelf.least)) continue;
      for (const lane of shelf.asked) shelf.unasked.put(lane);
      shelf.asked.clear();
      this.open.put(shelf);
    }
  }

  /** The first lane on an open shelf. Shelves that the room no longer suits are closed on the way. */
  first(suits: (least: Least) => boolean, before: Lane | undefined): Lane | undefined {
    for (let shelf; (shelf = this.open.first); this.open.delete(shelf)) {
      const lane = shelf.unasked.first;
      if (lane && before && compareLanes(before, lane) < 0) return undefined;
      if (suits(shelf.least)) return lane;
    }
    return undefined;
  }
}
