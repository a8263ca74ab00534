import { useState, type ReactNode } from 'react';
import type { LoadSample } from '#contracts';
import { useAnswer } from '../live/connection.js';
import { GpuUse } from '../measured/measured-use.js';
import { NodeBoard } from '../nodes/node-board.js';
import { Choice } from '../parts/controls.js';
import { Heading } from '../parts/layout.js';
import { Loaded } from '../parts/states.js';
import { Chart } from './chart.js';
import { GAUGES } from './gauges.js';

const HOUR_MS = 3_600_000;
const PERIODS: [number, string][] = [
  [HOUR_MS / 12, '5 min'],
  [HOUR_MS, '1 hour'],
  [24 * HOUR_MS, '1 day'],
  [Infinity, 'All'],
];

function within(samples: LoadSample[], periodMs: number): LoadSample[] {
  const fromMs = (samples.at(-1)?.atMs ?? 0) - periodMs;
  const start = Math.max(
    samples.findLastIndex(({ atMs }) => atMs <= fromMs),
    0,
  );
  return samples.slice(start).map((sample) => ({ ...sample, atMs: Math.max(sample.atMs, fromMs) }));
}

function Charts({ periodMs }: { periodMs: number }): ReactNode {
  return (
    <Loaded answer={useAnswer('cluster.load', {})}>
      {({ samples }) => (
        <div className="figures">
          {GAUGES.map((gauge) => (
            <Chart key={gauge.title} gauge={gauge} samples={within(samples, periodMs)} />
          ))}
        </div>
      )}
    </Loaded>
  );
}

export function ClusterPage(): ReactNode {
  const [periodMs, setPeriodMs] = useState(HOUR_MS);
  return (
    <>
      <Heading
        title="Cluster"
        tools={<Choice label="Period" value={periodMs} onChange={setPeriodMs} options={PERIODS} />}
      />
      <Charts periodMs={periodMs} />
      <GpuUse />
      <NodeBoard />
    </>
  );
}
