/** A valuation costs a step for each ask, so no ask is kept apart that is lighter than this part of all. */
const MIN_PART = 1 / 128;

/** A shape as one kind of GPU sees it. */
export interface Ask {
  readonly count: number;
  readonly shareMillis: number;
  readonly cpuMillis: number;
  readonly memoryBytes: number;
  readonly weight: number;
}

/** The asks in order, each run of light neighbours replaced by its heaviest, with the weight of the run. */
export function condensed(asks: readonly Ask[]): Ask[] {
  const sorted = asks.toSorted(
    (a, b) =>
      a.count - b.count ||
      a.shareMillis - b.shareMillis ||
      a.cpuMillis - b.cpuMillis ||
      a.memoryBytes - b.memoryBytes,
  );
  const enough = asks.reduce((sum, { weight }) => sum + weight, 0) * MIN_PART;
  const runs: { heaviest: Ask; weight: number }[] = [];
  for (const ask of sorted) {
    const run = runs.at(-1);
    const joins =
      run?.heaviest.count === ask.count &&
      (isSame(run.heaviest, ask) || (run.weight < enough && ask.weight < enough));
    if (!joins) {
      runs.push({ heaviest: ask, weight: ask.weight });
      continue;
    }
    run.weight += ask.weight;
    if (ask.weight > run.heaviest.weight) run.heaviest = ask;
  }
  return runs.map(({ heaviest, weight }) => ({ ...heaviest, weight }));
}

function isSame(a: Ask, b: Ask): boolean {
  return a.shareMillis === b.shareMillis && a.cpuMillis === b.cpuMillis && a.memoryBytes === b.memoryBytes;
}
