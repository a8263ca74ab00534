import type { KeyboardEvent, PointerEvent, ReactNode } from 'react';
import { formatInstant, formatRoughly } from './format.js';
import { Plot, stepFrom, type Span } from './plot.js';

/** The charts of a page share it, so that pointing at a moment in one shows that moment in all. */
export type Pointer = [atMs: number | undefined, point: (atMs: number | undefined) => void];

interface Props {
  title: string;
  tone: 'busy' | 'warn';
  spans: readonly Span[];
  /** One for each span. */
  amounts: readonly number[];
  /** A dashed line to measure them against. */
  ceiling?: readonly number[];
  /** Where it ends, if that is in the past. */
  untilMs?: number;
  pointer: Pointer;
  /** With this it has an axis. Without, it is small enough for a row, and the keyboard passes it by. */
  format?(amount: number): string;
}

/** An amount over time. The mouse and the arrow keys move the pointer, and the page shows the figures there. */
export function Chart({ title, tone, spans, amounts, ceiling, untilMs, pointer, format }: Props): ReactNode {
  const [pointedMs, point] = pointer;
  const peak = Math.max(0, ...amounts);
  const plot = new Plot(spans, Math.max(peak, ...(ceiling ?? [])), untilMs);
  const length = formatRoughly(plot.untilMs - plot.fromMs);

  function onPointerMove({ clientX, currentTarget }: PointerEvent): void {
    const { left, width } = currentTarget.getBoundingClientRect();
    if (spans.length > 0) point(plot.timeAt((clientX - left) / width));
  }
  function onKeyDown({ key }: KeyboardEvent): void {
    if (key === 'ArrowLeft' || key === 'ArrowRight')
      point(stepFrom(spans, pointedMs, key === 'ArrowLeft' ? -1 : 1));
  }
  const release = (): void => point(undefined);

  return (
    <>
      <svg
        className={`chart ${tone}${format ? '' : ' small'}`}
        viewBox="0 0 100 100"
        preserveAspectRatio="none"
        role="img"
        aria-label={`${title} over ${length}`}
        tabIndex={format ? 0 : undefined}
        {...{ onPointerMove, onKeyDown, onPointerLeave: release, onBlur: release }}
      >
        <path className="gap" d={plot.gaps()}>
          <title>No gcs ran</title>
        </path>
        <path className="area" d={plot.area(amounts)} />
        <path className="line" d={plot.line(amounts)} />
        {ceiling && <path className="ceiling" d={plot.line(ceiling)} />}
        {pointedMs !== undefined && (
          <path className="pointer" d={`M${plot.x(Math.max(pointedMs, plot.fromMs))} 0V100`} />
        )}
      </svg>
      {format && (
        <p className="axis">
          {pointedMs !== undefined ? (
            <time>{formatInstant(pointedMs)}</time>
          ) : spans.length === 0 ? (
            <span>No samples</span>
          ) : (
            <>
              <span>
                {length} {untilMs === undefined ? 'ago' : 'before'}
              </span>
              <span>peak {format(peak)}</span>
              <span>{untilMs === undefined ? 'now' : 'then'}</span>
            </>
          )}
        </p>
      )}
    </>
  );
}
