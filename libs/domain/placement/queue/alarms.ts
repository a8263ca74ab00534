import { Heap, type Slotted } from './heap.js';

interface Alarm extends Slotted {
  readonly atMs: number;
  readonly ring: () => void;
}

/** What is put off until a time. */
export class Alarms {
  private readonly heap = new Heap<Alarm>((a, b) => a.atMs - b.atMs);

  get nextAtMs(): number {
    return this.heap.first?.atMs ?? Infinity;
  }

  set(atMs: number, ring: () => void): void {
    this.heap.put({ atMs, ring, slot: -1 });
  }

  ringUntil(nowMs: number): void {
    for (let alarm; (alarm = this.heap.first) && alarm.atMs <= nowMs;) {
      this.heap.delete(alarm);
      alarm.ring();
    }
  }
}
