import { Forecast } from './forecast.js';
import type { Room } from './room.js';
import { RoomClasses } from './room-classes.js';
import { type Shape, shapeKey } from './shape.js';
import { Shortlist } from './shortlist.js';
import type { Valuation } from './valuation.js';

/** Past this many shapes, the shortlists least recently read are dropped. */
const MAX_SHORTLISTS = 1024;

export interface Candidate {
  readonly node: string;
  /** The indexes of the GPUs to take, ascending. */
  readonly gpus: number[];
}

/** The nodes that can take work, indexed by what they have free. The same calls give the same answers. */
export class PackingIndex {
  private readonly classes = new RoomClasses();
  private readonly forecast = new Forecast(this.classes.supply);
  private readonly shortlists = new Map<string, Shortlist>();
  private reads = 0;
  private listedBy: Valuation | undefined;
  private changes = 0;

  get size(): number {
    return this.classes.nodeCount;
  }

  set(node: string, room: Room): void {
    this.changes += 1;
    this.classes.set(node, room);
  }

  delete(node: string): void {
    this.changes += 1;
    this.classes.delete(node);
  }

  /** Notes that `count` tasks of this shape were submitted together. Call it once a job. */
  learn(shape: Shape, count = 1): void {
    this.forecast.learn(shape, count);
  }

  /** Every node where the shape fits, best first, lazily. After `set` or `delete`, call it again. */
  *ranked(shape: Shape): Generator<Candidate, void, undefined> {
    const changes = this.changes;
    const shortlist = this.shortlistOf(shape);
    for (let fit = shortlist.next(); fit; fit = shortlist.next(fit)) {
      const { slots, roomClass } = fit;
      for (const { node, gpuIndexes } of roomClass.members) {
        yield { node, gpus: gpuIndexes.filter((_, slot) => slots.includes(slot)).sort((a, b) => a - b) };
        if (changes !== this.changes) throw new Error('the index changed under a ranking; rank again');
      }
    }
  }

  private shortlistOf(shape: Shape): Shortlist {
    const valuation = this.forecast.valuation();
    if (valuation !== this.listedBy) this.shortlists.clear();
    this.listedBy = valuation;
    const key = shapeKey(shape);
    const known = this.shortlists.get(key);
    if (!known) this.makeSpace();
    const shortlist = known ?? new Shortlist(shape, this.classes, valuation);
    shortlist.readAt = ++this.reads;
    if (!known) this.shortlists.set(key, shortlist);
    return shortlist;
  }

  private makeSpace(): void {
    if (this.shortlists.size < MAX_SHORTLISTS) return;
    const byAge = [...this.shortlists].sort(([, a], [, b]) => a.readAt - b.readAt);
    for (const [key] of byAge.slice(0, MAX_SHORTLISTS / 4)) this.shortlists.delete(key);
  }
}
