import type { Clock } from '#runtime';

/** A result is kept a millisecond for this many entities, so that any number of askers take little of gcs's time. */
const ENTITIES_PER_MS = 5;

/** A walk over the whole state, which all who ask meanwhile share, and whose result serves for a while after it. */
export class KeptWalk<Result> {
  private kept: { result: Promise<Result>; untilMs: number } | undefined;

  constructor(
    private readonly clock: Clock,
    private readonly walk: () => Promise<Result>,
  ) {}

  resultFor(entities: number): Promise<Result> {
    const { clock } = this;
    if (this.kept && clock.elapsedMs() < this.kept.untilMs) return this.kept.result;
    const keep = (): void => void (kept.untilMs = clock.elapsedMs() + entities / ENTITIES_PER_MS);
    const kept = { result: this.walk().finally(keep), untilMs: Infinity };
    this.kept = kept;
    return kept.result;
  }
}
