import { Heap, type HeapItem } from '../scheduling/queue/heap.js';

/** What happens in one instant happens in this order. Scheduling comes after it all. */
const PHASES = { end: 0, cluster: 1, arrival: 2, change: 3 } as const;
export type Phase = keyof typeof PHASES;

export interface Timer extends HeapItem {
  readonly atMs: number;
  readonly rank: number;
  readonly sequence: number;
  readonly run: () => void;
}

/** What is to happen in virtual time. */
export class Agenda {
  private readonly timers = new Heap<Timer>(
    (a, b) => a.atMs - b.atMs || a.rank - b.rank || a.sequence - b.sequence,
  );
  private sequence = 0;

  get nextAtMs(): number {
    return this.timers.first?.atMs ?? Infinity;
  }

  at(atMs: number, phase: Phase, run: () => void): Timer {
    const timer = { atMs, rank: PHASES[phase], sequence: this.sequence++, run, heapIndex: -1 };
    this.timers.put(timer);
    return timer;
  }

  /** For items in order of time. Only the next one has a timer, however many follow. */
  each<Item>(
    items: readonly Item[],
    timeOf: (item: Item) => number,
    phase: Phase,
    run: (item: Item) => void,
  ): void {
    const from = (index: number): void => {
      const item = items[index];
      if (item === undefined) return;
      this.at(timeOf(item), phase, () => {
        run(item);
        from(index + 1);
      });
    };
    from(0);
  }

  cancel(timer: Timer | undefined): void {
    if (timer) this.timers.delete(timer);
  }

  /** Runs the next thing, if it is due. Gives whether it was. */
  runNext(nowMs: number): boolean {
    const timer = this.timers.first;
    if (!timer || timer.atMs > nowMs) return false;
    this.timers.delete(timer);
    timer.run();
    return true;
  }
}
