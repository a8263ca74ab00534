import type { Sample, SampleExtent, SampleLevel, SampleRange } from '../../../apps/gcs/core/index.js';

const keyOf = ({ kind, stepMs }: SampleLevel): string => `${kind} ${stepMs}`;

/** What the statements of the Postgres sample store do. */
export class SampleTable {
  /** Each in the order of their ends. A list is replaced, and never changed. */
  constructor(readonly levels = new Map<string, Sample[]>()) {}

  copy(): SampleTable {
    return new SampleTable(new Map(this.levels));
  }

  save(level: SampleLevel, samples: Sample[], { newest, nowMs }: { newest: number; nowMs: number }): void {
    const stored = this.at(level);
    const past = stored.findLastIndex(({ untilMs }) => untilMs <= nowMs) + 1;
    const kept = stored.slice(Math.max(0, past - Math.max(0, newest - samples.length)));
    const added = samples.filter(({ untilMs }) => !kept.some((other) => other.untilMs === untilMs));
    this.levels.set(
      keyOf(level),
      [...kept, ...added].sort((a, b) => a.untilMs - b.untilMs),
    );
  }

  read(level: SampleLevel, { fromMs, untilMs, limit, series }: SampleRange): Sample[] {
    const isWanted = ([name]: [string, number[]]): boolean => series?.includes(name) ?? true;
    return this.at(level)
      .filter((sample) => sample.untilMs > fromMs && sample.fromMs < untilMs)
      .slice(0, limit)
      .map((sample) => ({
        ...sample,
        series: Object.fromEntries(Object.entries(sample.series).filter(isWanted)),
      }));
  }

  extent(level: SampleLevel, nowMs: number): SampleExtent | undefined {
    const [first] = this.at(level);
    const last = this.at(level).findLast(({ untilMs }) => untilMs <= nowMs);
    return first && last && { fromMs: first.fromMs, untilMs: last.untilMs };
  }

  private at(level: SampleLevel): Sample[] {
    return this.levels.get(keyOf(level)) ?? [];
  }
}
