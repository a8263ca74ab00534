import { bisect } from './bisect.js';
import { mayFit } from './fit.js';
import type { RoomClass } from './room-classes.js';
import type { Shape } from './shape.js';

export function isInUse(roomClass: RoomClass): boolean {
  return roomClass.members.length > 0;
}

/** The classes with GPUs, oldest first, so that a reader can ask for those it has not seen. */
export class Arrivals {
  /** Holds emptied classes too, until they are a fifth of it. */
  list: RoomClass[] = [];
  lastId = 0;
  private inUse = 0;

  add(roomClass: RoomClass): void {
    this.list.push(roomClass);
    this.lastId = roomClass.id;
    this.inUse += 1;
  }

  remove(): void {
    this.inUse -= 1;
    if (this.list.length > 1.25 * this.inUse) this.list = this.list.filter(isInUse);
  }

  /** The classes in use that came after this id and may fit the shape. */
  since(id: number, shape: Shape): RoomClass[] {
    return this.list.slice(this.positionAfter(id)).filter((each) => mayFit(each, shape) && isInUse(each));
  }

  /** An upper bound on the length of `since`. */
  countSince(id: number): number {
    return Math.min(this.inUse, this.list.length - this.positionAfter(id));
  }

  private positionAfter(id: number): number {
    return bisect(this.list, (roomClass) => roomClass.id > id);
  }
}
