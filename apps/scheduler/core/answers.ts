import pLimit from 'p-limit';
import { BerthError } from '#contracts';
import type { Sliced } from '#domain/scheduling';
import { type Clock, sleep } from '#runtime';

/** Answers keep the thread for as long as the rest last had it, within these bounds, so large plans do not starve them. */
const SHORTEST_SLICE_MS = 4;
const LONGEST_SLICE_MS = 16;
const MAX_WAITING = 4096;

/** Works out answers one after another, in slices, so that no number of questions holds up placement for longer. */
export class Answers {
  private readonly queue = pLimit(1);
  /** Of the present slice. */
  private leftMs = SHORTEST_SLICE_MS;

  constructor(private readonly clock: Clock) {}

  /** Runs `answer` once the earlier ones are over. Only within it may `finish` be called. */
  inTurn<Result>(answer: () => Promise<Result>): Promise<Result> {
    if (this.queue.activeCount + this.queue.pendingCount >= MAX_WAITING)
      throw new BerthError('busy', 'too many questions are waiting; retry soon');
    return this.queue(answer);
  }

  /** `spentMs` leaves out the pauses. */
  async finish<Result>(work: Sliced<Result>): Promise<{ result: Result; spentMs: number }> {
    const { clock } = this;
    for (let spentMs = 0; ;) {
      if (this.leftMs <= 0) await this.pause();
      const startMs = clock.elapsedMs();
      let step = work.next();
      while (!step.done && clock.elapsedMs() - startMs < this.leftMs) step = work.next();
      const tookMs = clock.elapsedMs() - startMs;
      this.leftMs -= tookMs;
      spentMs += tookMs;
      if (step.done) return { result: step.value, spentMs };
    }
  }

  private async pause(): Promise<void> {
    const { clock } = this;
    const startMs = clock.elapsedMs();
    await sleep(clock, 0);
    this.leftMs = Math.min(LONGEST_SLICE_MS, Math.max(SHORTEST_SLICE_MS, clock.elapsedMs() - startMs));
  }
}
