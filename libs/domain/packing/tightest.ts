import { bisect } from './bisect.js';
import type { RoomClass } from './room-classes.js';
import type { Shape } from './shape.js';

/** Best fit counts this much memory as a thousandth of a core: 4 GiB a core, as on general-purpose machines. */
const BYTES_PER_CPU_MILLI = 2 ** 32 / 1000;

function sizeOf({ cpuMillis, memoryBytes }: Pick<Shape, 'cpuMillis' | 'memoryBytes'>): number {
  return cpuMillis + memoryBytes / BYTES_PER_CPU_MILLI;
}

/** Busy before idle, then the smaller room first. No two classes tie. */
export function compareRooms(a: RoomClass, b: RoomClass): number {
  return Number(a.idle) - Number(b.idle) || sizeOf(a) - sizeOf(b) || a.id - b.id;
}

/** The classes without GPUs. Their order is the same for every shape, so one sorted list serves all. */
export class Tightest {
  private readonly sorted: RoomClass[] = [];

  add(roomClass: RoomClass): void {
    this.sorted.splice(this.positionOf(roomClass), 0, roomClass);
  }

  remove(roomClass: RoomClass): void {
    this.sorted.splice(this.positionOf(roomClass), 1);
  }

  /** The best class that the shape fits, or the next after `previous`. */
  next(shape: Shape, previous?: RoomClass): RoomClass | undefined {
    const { cpuMillis, memoryBytes } = shape;
    const size = sizeOf(shape);
    const start = previous
      ? this.positionOf(previous) + 1
      : bisect(this.sorted, (room) => room.idle || sizeOf(room) >= size);
    for (let position = start; position < this.sorted.length; position++) {
      const room = this.sorted[position];
      if (room && room.cpuMillis >= cpuMillis && room.memoryBytes >= memoryBytes) return room;
    }
    return undefined;
  }

  private positionOf(roomClass: RoomClass): number {
    return bisect(this.sorted, (other) => compareRooms(other, roomClass) >= 0);
  }
}
