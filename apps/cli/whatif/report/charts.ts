// Charts as SVG. Colours come from the page's style sheet, by the classes `before` and `after`.
import { scaleBand, scaleLinear, scaleUtc, type ScaleLinear } from 'd3-scale';
import { area, curveStepAfter, line } from 'd3-shape';
import { formatDuration } from '#contracts';
import type { Span } from '#domain/whatif';
import { shortened } from '../../output/format.js';
import { markup, type Markup } from './markup.js';
import { formatNumber } from './measures.js';

const RUNS = ['before', 'after'];
const MARGIN = { top: 10, right: 24, bottom: 26, left: 56 };
const WIDE = { width: 1040, height: 210 };
const NARROW = { width: 500, height: 280 };

type Size = typeof WIDE;
type Scale = ScaleLinear<number, number>;

function frame(label: string, { width, height }: Size, content: Markup): Markup {
  return markup`<svg viewBox="0 0 ${width} ${height}" role="img" aria-label="${label}">${content}</svg>`;
}

function amountScale(amounts: number[], { height }: Size): Scale {
  return scaleLinear([0, Math.max(...amounts) || 1], [height - MARGIN.bottom, MARGIN.top]).nice(4);
}

function gridLines(y: Scale, { width }: Size, format: (amount: number) => string): Markup[] {
  return y.ticks(4).map(
    (tick) => markup`<path class="grid" d="M${MARGIN.left} ${y(tick)}H${width - MARGIN.right}"/>
<text x="${MARGIN.left - 8}" y="${y(tick) + 4}" text-anchor="end">${format(tick)}</text>`,
  );
}

function labelBelow(x: number, { height }: Size, text: string): Markup {
  return markup`<text x="${x}" y="${height - 8}" text-anchor="middle">${text}</text>`;
}

export interface TimeAxis extends Span {
  /** Otherwise times count from the log's own zero. */
  hasDates: boolean;
}

function timeLabels({ startMs, endMs, hasDates }: TimeAxis, range: [number, number]): Markup[] {
  if (hasDates) {
    const x = scaleUtc([startMs, endMs], range);
    return x.ticks(8).map((tick) => labelBelow(x(tick), WIDE, formatTick(tick, endMs - startMs)));
  }
  const lengthMs = endMs - startMs;
  const unitMs = [864e5, 36e5, 6e4].find((each) => lengthMs >= 8 * each) ?? 1000;
  const x = scaleLinear([0, lengthMs / unitMs], range);
  return x.ticks(8).map((tick) => labelBelow(x(tick), WIDE, tick ? formatDuration(tick * unitMs) : '0'));
}

function formatTick(tick: Date, lengthMs: number): string {
  const [date = '', time = ''] = tick.toISOString().split(/[TZ]/);
  if (time === '00:00:00.000') return date;
  return time.slice(0, lengthMs > 600_000 ? 5 : lengthMs > 10_000 ? 8 : 12);
}

/** For each run, amounts in equal slices of the axis, and perhaps the most that each could have been. */
export function timeChart(
  label: string,
  axis: TimeAxis,
  runs: { amounts: number[]; ceiling?: number[] }[],
): Markup {
  const range: [number, number] = [MARGIN.left, WIDE.width - MARGIN.right];
  const y = amountScale(
    runs.flatMap(({ amounts, ceiling = [] }) => [...amounts, ...ceiling]),
    WIDE,
  );
  const x = scaleLinear([0, runs[0]?.amounts.length ?? 1], range);
  const xOf = (_: number, at: number): number => x(at);
  const [steps, filled] = [line(xOf, y), area(xOf, y(0), y)].map((shape) => {
    shape.curve(curveStepAfter).digits(1);
    return (amounts: number[]): string => shape([...amounts, ...amounts.slice(-1)]) ?? '';
  });
  const shapes = runs.map(
    ({ amounts, ceiling }, run) => markup`<g class="${RUNS[run]}">
${run === 0 && markup`<path class="area" d="${filled?.(amounts)}"/>`}
${ceiling && markup`<path class="ceiling" d="${steps?.(ceiling)}"/>`}
<path class="line" d="${steps?.(amounts)}"/></g>`,
  );
  return frame(label, WIDE, markup`${gridLines(y, WIDE, formatNumber)}${timeLabels(axis, range)}${shapes}`);
}

/** For each run, how many fall between each two of the edges. */
export function histogram(label: string, edges: string[], runs: number[][]): Markup {
  const shares = runs.map((counts) => {
    const total = counts.reduce((sum, count) => sum + count, 0);
    return counts.map((count) => (100 * count) / (total || 1));
  });
  const y = amountScale(shares.flat(), NARROW);
  const x = scaleLinear([0, edges.length - 1], [MARGIN.left, NARROW.width - MARGIN.right]);
  const side = scaleBand([...runs.keys()], [4, x(1) - x(0) - 4]).paddingInner(0.08);
  const bars = shares.map((own, run) =>
    own.map(
      (share, at) =>
        markup`<rect class="${RUNS[run]}" x="${x(at) + (side(run) ?? 0)}" y="${y(share)}" width="${side.bandwidth()}" height="${y(0) - y(share)}"><title>${formatNumber(runs[run]?.[at] ?? 0)}</title></rect>`,
    ),
  );
  const labels = edges.map((edge, at) => labelBelow(x(at), NARROW, edge));
  return frame(label, NARROW, markup`${gridLines(y, NARROW, (share) => `${share}%`)}${labels}${bars}`);
}

/** For each name, a bar for each run. */
export function barChart(
  label: string,
  rows: { name: string; values: (number | null)[] }[],
  format: (value: number) => string,
): Markup {
  const [nameWidth, valueWidth] = [120, 60];
  const most = Math.max(...rows.flatMap(({ values }) => values.map(Number)));
  const x = scaleLinear([0, most || 1], [0, NARROW.width - nameWidth - valueWidth]);
  const y = scaleBand([...rows.keys()], [0, Math.min(NARROW.height, 56 * rows.length)]).padding(0.2);
  const bars = rows.map(({ name, values }, at) => {
    const [top, height] = [y(at) ?? 0, y.bandwidth() / values.length];
    const own = values.map((value, run) => {
      const width = x(value ?? 0);
      return markup`<rect class="${RUNS[run]}" x="${nameWidth}" y="${top + run * height}" width="${width}" height="${height - 1}"/>
<text x="${nameWidth + width + 6}" y="${top + (run + 0.5) * height + 3.5}">${value === null ? '-' : format(value)}</text>`;
    });
    return markup`<text class="name" x="${nameWidth - 10}" y="${top + y.bandwidth() / 2 + 4}" text-anchor="end">${shortened(name, 16)}</text>${own}`;
  });
  return frame(label, NARROW, markup`${bars}`);
}
