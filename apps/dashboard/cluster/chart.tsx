import { useState, type KeyboardEvent, type MouseEvent, type ReactNode } from 'react';
import type { LoadSample } from '#contracts';
import { formatClock, formatSeconds } from '../parts/format.js';
import { Figure } from '../parts/layout.js';
import type { Gauge } from './gauges.js';

/** A gauge over time. Pointing at a moment, or stepping there with the arrow keys, shows its figures. */
export function Chart({ gauge, samples }: { gauge: Gauge; samples: LoadSample[] }): ReactNode {
  const [pointedMs, setPointedMs] = useState<number>();
  const [first, last] = [samples[0], samples.at(-1)];
  if (!first || !last) return null;
  const spanMs = Math.max(last.atMs - first.atMs, 1);
  const index = Math.max(
    samples.findLastIndex(({ atMs }) => atMs <= (pointedMs ?? Infinity)),
    0,
  );
  const shown = samples[index] ?? last;
  const top = Math.max(...samples.map(gauge.totalOf ?? gauge.valueOf));

  const x = (atMs: number): string => ((100 * (atMs - first.atMs)) / spanMs).toFixed(2);
  const y = (amount: number): string => (100 - (100 * amount) / (top || 1)).toFixed(2);
  const steps = (read: Gauge['valueOf']): string =>
    `M0 ${y(read(first))}${samples.map((sample) => `H${x(sample.atMs)}V${y(read(sample))}`).join('')}`;
  const line = steps(gauge.valueOf);

  function onMouseMove({ clientX, currentTarget }: MouseEvent): void {
    const { left, width } = currentTarget.getBoundingClientRect();
    setPointedMs((first?.atMs ?? 0) + (spanMs * (clientX - left)) / width);
  }
  function onKeyDown({ key }: KeyboardEvent): void {
    const step = key === 'ArrowLeft' ? -1 : Number(key === 'ArrowRight');
    if (step) setPointedMs(samples[Math.max(index + step, 0)]?.atMs);
  }
  const release = (): void => setPointedMs(undefined);

  return (
    <Figure title={gauge.title} value={gauge.format(gauge.valueOf(shown))} of={gauge.captionOf(shown)}>
      <svg
        className={gauge.totalOf ? 'chart busy' : 'chart warn'}
        viewBox="0 0 100 100"
        preserveAspectRatio="none"
        role="img"
        aria-label={`${gauge.title} over the last ${formatSeconds(spanMs)}`}
        tabIndex={0}
        {...{ onMouseMove, onKeyDown, onMouseLeave: release, onBlur: release }}
      >
        {gauge.totalOf && <path className="ceiling" d={steps(gauge.totalOf)} />}
        <path className="area" d={`${line}V100H0Z`} />
        <path className="line" d={line} />
        {pointedMs !== undefined && <path className="ceiling" d={`M${x(pointedMs)} 0V100`} />}
      </svg>
      <p className="axis">
        <span>{formatSeconds(spanMs)} ago</span>
        <span>peak {gauge.format(Math.max(...samples.map(gauge.valueOf)))}</span>
        <span>{pointedMs === undefined ? 'now' : formatClock(pointedMs)}</span>
      </p>
    </Figure>
  );
}
