// The geometry of a chart, in a box of 100 by 100.

export interface Span {
  fromMs: number;
  untilMs: number;
}

/** Those of a run follow one another without a gap. Each is given by its index. */
function runsOf(spans: readonly Span[]): number[][] {
  const runs: number[][] = [];
  for (const [at, { fromMs }] of spans.entries())
    if (fromMs <= (spans[at - 1]?.untilMs ?? -Infinity)) runs.at(-1)?.push(at);
    else runs.push([at]);
  return runs;
}

export class Plot {
  readonly fromMs: number;
  readonly untilMs: number;

  /** `top` is the amount at its upper edge. It ends with the last span, or at `untilMs`. */
  constructor(
    private readonly spans: readonly Span[],
    private readonly top: number,
    untilMs?: number,
  ) {
    this.untilMs = untilMs ?? spans.at(-1)?.untilMs ?? 0;
    this.fromMs = Math.min(spans[0]?.fromMs ?? Infinity, this.untilMs - 1);
  }

  x(atMs: number): string {
    return ((100 * (atMs - this.fromMs)) / (this.untilMs - this.fromMs)).toFixed(2);
  }

  /** The moment at this part of its width. */
  timeAt(part: number): number {
    return this.fromMs + Math.min(Math.max(part, 0), 1) * (this.untilMs - this.fromMs);
  }

  line(amounts: readonly number[]): string {
    return this.runs(amounts)
      .map(({ x, steps }) => `M${x} ${steps}`)
      .join('');
  }

  area(amounts: readonly number[]): string {
    return this.runs(amounts)
      .map(({ x, steps }) => `M${x} 100V${steps}V100Z`)
      .join('');
  }

  /** The times of which nothing is known. */
  gaps(): string {
    const ends = this.spans.map(
      ({ untilMs }, at) => [untilMs, this.spans[at + 1]?.fromMs ?? this.untilMs] as const,
    );
    return ends
      .map(([fromMs, untilMs]) =>
        fromMs < untilMs ? `M${this.x(fromMs)} 0H${this.x(untilMs)}V100H${this.x(fromMs)}Z` : '',
      )
      .join('');
  }

  /** The steps of each run begin with its first height. */
  private runs(amounts: readonly number[]): { x: string; steps: string }[] {
    const y = (at: number): string => (100 - (100 * (amounts[at] ?? 0)) / (this.top || 1)).toFixed(2);
    return runsOf(this.spans).map((run) => ({
      x: this.x(this.spans[run[0] ?? 0]?.fromMs ?? 0),
      steps: run.map((at) => `${y(at)}H${this.x(this.spans[at]?.untilMs ?? 0)}`).join('V'),
    }));
  }
}

/** The index of the span that holds then, and -1 in a gap. */
export function spanAt(spans: readonly Span[], atMs: number): number {
  const at = spans.findLastIndex(({ fromMs }) => fromMs <= atMs);
  return atMs <= (spans[at]?.untilMs ?? -Infinity) ? at : -1;
}

/** Where an arrow key leads from a moment, or from the end. Nothing once it is past the last span. */
export function stepFrom(spans: readonly Span[], atMs: number | undefined, step: 1 | -1): number | undefined {
  if (step > 0) return spans.find(({ fromMs }) => fromMs > (atMs ?? Infinity))?.fromMs;
  return (spans.findLast(({ fromMs }) => fromMs < (atMs ?? spans.at(-1)?.untilMs ?? 0)) ?? spans[0])?.fromMs;
}
