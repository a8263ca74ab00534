import { bisect } from './bisect.js';
import type { RoomClass } from './room-classes.js';

export function isInUse(roomClass: RoomClass): boolean {
  return roomClass.members.length > 0;
}

/** The classes with GPUs, oldest first, so that a reader can ask for those it has not seen. */
export class Arrivals {
  /** Holds emptied classes too, until they outnumber the rest. */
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
    if (this.list.length > 2 * this.inUse) this.list = this.list.filter(isInUse);
  }

  since(id: number): RoomClass[] {
    return this.list.slice(this.positionAfter(id)).filter(isInUse);
  }

  /** An upper bound on the length of `since(id)`. */
  countSince(id: number): number {
    return Math.min(this.inUse, this.list.length - this.positionAfter(id));
  }

  private positionAfter(id: number): number {
    return bisect(this.list, (roomClass) => roomClass.id > id);
  }
}
