import type { Sliced } from '#domain/scheduling';
import { type Clock, sleep } from '#runtime';

/** For how long answers keep the thread before events, plans and replies have their turn. */
const SLICE_MS = 4;

/** Works out answers one after another, in slices, so that no number of questions holds up placement for longer. */
export class Answers {
  private last: Promise<unknown> = Promise.resolve();
  private unpausedMs = 0;

  constructor(private readonly clock: Clock) {}

  /** Runs `answer` once the earlier ones are over. Only within it may `finish` be called. */
  inTurn<Result>(answer: () => Promise<Result>): Promise<Result> {
    const result = this.last.then(answer);
    this.last = result.catch(() => undefined);
    return result;
  }

  /** `spentMs` leaves out the pauses. */
  async finish<Result>(work: Sliced<Result>): Promise<{ result: Result; spentMs: number }> {
    const { clock } = this;
    for (let spentMs = 0; ;) {
      if (this.unpausedMs >= SLICE_MS) {
        await sleep(clock, 0);
        this.unpausedMs = 0;
      }
      const startMs = clock.elapsedMs();
      let step = work.next();
      while (!step.done && clock.elapsedMs() - startMs < SLICE_MS) step = work.next();
      const tookMs = clock.elapsedMs() - startMs;
      this.unpausedMs += tookMs;
      spentMs += tookMs;
      if (step.done) return { result: step.value, spentMs };
    }
  }
}
