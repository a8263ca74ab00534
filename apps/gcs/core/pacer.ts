import { sleep, type Clock } from '#runtime';

const SLICE_MS = 1;
const ITEMS_BETWEEN_LOOKS = 16;

/** Cuts long work into slices, between which the thread decides and commits. */
export class Pacer {
  private sliceEndMs: number;

  constructor(
    private readonly clock: Clock,
    private readonly sliceMs = SLICE_MS,
  ) {
    this.sliceEndMs = clock.elapsedMs() + sliceMs;
  }

  async pauseIfDue(): Promise<void> {
    if (this.clock.elapsedMs() < this.sliceEndMs) return;
    await sleep(this.clock, 0);
    this.sliceEndMs = this.clock.elapsedMs() + this.sliceMs;
  }

  /** For work that yields every few microseconds. */
  async finish<Result>(work: Iterator<void, Result>): Promise<Result> {
    for (let count = 1; ; count++) {
      const step = work.next();
      if (step.done) return step.value;
      if (count % ITEMS_BETWEEN_LOOKS === 0) await this.pauseIfDue();
    }
  }

  /** For items that each take microseconds. */
  async each<Item>(items: Iterable<Item>, visit: (item: Item) => void): Promise<void> {
    await this.pauseIfDue();
    let count = 0;
    for (const item of items) {
      visit(item);
      if (++count % ITEMS_BETWEEN_LOOKS === 0 && this.clock.elapsedMs() >= this.sliceEndMs)
        await this.pauseIfDue();
    }
  }
}
