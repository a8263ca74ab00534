/**
 * Samples of one kind, at several levels of detail.
 *
 * Thinning by dropping samples would show a week by what happened to run at a few instants. So each level holds the means
 * of the level below it, over longer steps, and keeps only its newest samples. Everything is worked out from what is
 * stored, so a new leader goes on where the last one stopped. No sample covers a time in which none was taken, unless
 * that time lies within one step.
 */
import type { Sample, SampleExtent, SampleKind, SampleStore } from '../ports.js';

const MINUTE_MS = 60_000;
const HOUR_MS = 60 * MINUTE_MS;
const FINEST_STEP_MS = 1000;
const STEPS_MS = [FINEST_STEP_MS, 10_000, MINUTE_MS, 10 * MINUTE_MS, HOUR_MS, 6 * HOUR_MS, 24 * HOUR_MS];
/** At each level. A sample of shares grows with the number of projects. */
const KEPT: Record<SampleKind, number> = { load: 1500, shares: 500 };
/** A period is read from the finest level that has no more steps in it. */
const STEPS_READ = 400;
/** More than one step of a level has of the level below. */
const THINNED_AT_ONCE = 24;

export interface Period {
  fromMs: number;
  untilMs: number;
}

type Level = Partial<SampleExtent> & { stepMs: number };

const slotOf = (atMs: number, stepMs: number): number => Math.floor(atMs / stepMs);

/** A series that a sample lacks was zero then. */
function meanOf(samples: Sample[]): Sample {
  const coveredMs = samples.reduce((sum, sample) => sum + sample.coveredMs, 0);
  const series: Sample['series'] = {};
  for (const sample of samples)
    for (const [name, figures] of Object.entries(sample.series)) {
      const means = (series[name] ??= []);
      for (const [at, figure] of figures.entries())
        means[at] = (means[at] ?? 0) + (figure * sample.coveredMs) / coveredMs;
    }
  for (const means of Object.values(series))
    for (const [at, mean] of means.entries()) means[at] = Math.round(mean * 1000) / 1000;
  return { fromMs: samples[0]?.fromMs ?? 0, untilMs: samples.at(-1)?.untilMs ?? 0, coveredMs, series };
}

/** By the step in which each begins. */
function inSteps(samples: Sample[], stepMs: number): Sample[][] {
  const steps = new Map<number, Sample[]>();
  for (const sample of samples) {
    const slot = slotOf(sample.fromMs, stepMs);
    steps.set(slot, [...(steps.get(slot) ?? []), sample]);
  }
  return [...steps.values()];
}

/** Samples overlap only after a clock was set back. */
function clipped(samples: Sample[], period: Period): Sample[] {
  let reachedMs = period.fromMs;
  return samples.flatMap((sample) => {
    const [fromMs, untilMs] = [Math.max(sample.fromMs, reachedMs), Math.min(sample.untilMs, period.untilMs)];
    if (untilMs <= fromMs) return [];
    reachedMs = untilMs;
    return { ...sample, fromMs, untilMs };
  });
}

export class SampleArchive {
  constructor(
    private readonly store: SampleStore,
    private readonly kind: SampleKind,
    private readonly epoch: number,
  ) {}

  add(samples: Sample[], nowMs: number, stepMs = FINEST_STEP_MS): Promise<void> {
    const { store, kind, epoch } = this;
    return store.save(epoch, { kind, stepMs }, samples, { newest: KEPT[kind], nowMs });
  }

  /** Passes each step that is over on to the level above. What it passes on now goes further at the next call. */
  async thin(nowMs: number): Promise<void> {
    const { store, kind } = this;
    const levels = await this.levelsAt(nowMs);
    for (const [at, { stepMs, untilMs }] of levels.entries()) {
      const below = levels[at - 1];
      if (below?.fromMs === undefined || below.untilMs === undefined) continue;
      const lastSlot = slotOf(below.untilMs, stepMs);
      for (let fromMs = untilMs ?? below.fromMs; slotOf(fromMs, stepMs) < lastSlot;) {
        const range = { fromMs, untilMs: lastSlot * stepMs, limit: THINNED_AT_ONCE };
        const found = await store.read({ kind, stepMs: below.stepMs }, range);
        const steps = inSteps(found, stepMs);
        if (found.length === THINNED_AT_ONCE && steps.length > 1) steps.pop();
        const means = steps.map(meanOf);
        const last = means.at(-1);
        if (!last) break;
        await this.add(means, nowMs, stepMs);
        fromMs = last.untilMs;
      }
    }
  }

  /** Oldest first, and about as many as `points` at most. `unstored` follow those in the store. */
  async read(
    period: Period,
    {
      series,
      points,
      unstored,
      nowMs,
    }: { series: string[]; points: number; unstored: Sample[]; nowMs: number },
  ): Promise<Sample[]> {
    const { store, kind } = this;
    const levels = await this.levelsAt(nowMs);
    const firstMs = Math.min(...[...levels, ...unstored].map(({ fromMs }) => fromMs ?? Infinity));
    const fromMs = Math.max(period.fromMs, firstMs);
    const lengthMs = period.untilMs - fromMs;
    if (lengthMs <= 0) return [];
    const reaches = (level: Level): boolean => (level.fromMs ?? Infinity) <= fromMs;
    const chosen =
      levels.find((level) => reaches(level) && lengthMs / level.stepMs <= STEPS_READ) ??
      levels.findLast(reaches);
    const { stepMs: coarsestMs = FINEST_STEP_MS } = chosen ?? {};
    const found: Sample[] = [];
    // What a level has yet to be passed is in those below it.
    for (const { stepMs, untilMs = 0 } of levels.toReversed()) {
      const range = { ...period, fromMs: found.at(-1)?.untilMs ?? fromMs, limit: KEPT[kind], series };
      if (stepMs <= coarsestMs && range.fromMs < Math.min(untilMs, period.untilMs))
        found.push(...(await store.read({ kind, stepMs }, range)));
    }
    for (const sample of unstored) {
      const wanted = series.map((name): [string, number[]] => [name, sample.series[name] ?? []]);
      found.push({ ...sample, series: Object.fromEntries(wanted) });
    }
    const stepMs = coarsestMs * Math.ceil(lengthMs / points / coarsestMs);
    return inSteps(clipped(found, period), stepMs).map(meanOf);
  }

  private async levelsAt(nowMs: number): Promise<Level[]> {
    const extents = await this.store.extents(this.kind, STEPS_MS, nowMs);
    return STEPS_MS.map((stepMs, at) => ({ stepMs, ...extents[at] }));
  }
}
