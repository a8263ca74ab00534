import { Forecast } from './forecast.js';
import type { Fit } from './fit.js';
import { GpuRanking } from './gpu-ranking.js';
import type { Room } from './room.js';
import { RoomClasses } from './room-classes.js';
import type { Shape } from './shape.js';

export interface Candidate {
  readonly node: string;
  /** The indexes of the GPUs to take, ascending. */
  readonly gpus: number[];
}

/** The nodes that can take work, indexed by what they have free. The same calls give the same answers. */
export class PackingIndex {
  private readonly classes = new RoomClasses();
  private readonly forecast = new Forecast(this.classes.supply);
  private readonly gpuRanking = new GpuRanking(this.classes.withGpus);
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
    for (const { slots, roomClass } of this.fits(shape)) {
      for (const { node, gpuIndexes } of roomClass.members) {
        yield { node, gpus: gpuIndexes.filter((_, slot) => slots.includes(slot)).sort((a, b) => a - b) };
        if (changes !== this.changes) throw new Error('the index changed under a ranking; rank again');
      }
    }
  }

  /** Work without GPUs goes to a node with them only when no other has room. */
  private *fits(shape: Shape): Generator<Omit<Fit, 'loss'>, void, undefined> {
    const { withoutGpus } = this.classes;
    if (!shape.gpu) {
      for (let next = withoutGpus.next(shape); next; next = withoutGpus.next(shape, next)) {
        yield { roomClass: next, slots: [] };
      }
    }
    yield* this.gpuRanking.fits(shape, this.forecast.valuation());
  }
}
