import { useState, type ReactNode } from 'react';
import type { BerthClient } from '#client';
import type { LoadSample, NodeTile } from '#contracts';
import { useAnswer, useLive } from '../live/connection.js';
import { GpuUse } from '../measured/measured-use.js';
import { NodeBoard, type Pick } from '../nodes/node-board.js';
import { NodeCards } from '../nodes/node-card.js';
import { inOrder } from '../nodes/status.js';
import { Choice } from '../parts/controls.js';
import { Heading } from '../parts/layout.js';
import { Empty, Loaded } from '../parts/states.js';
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

async function readMap(client: BerthClient, signal: AbortSignal): Promise<NodeTile[]> {
  const pages: NodeTile[][] = [];
  let after: string | undefined;
  do {
    const page = await client.query('cluster.map', { after }, { signal });
    pages.push(page.tiles);
    after = page.next;
  } while (after !== undefined);
  return inOrder(pages.flat());
}

function LiveCards({ names, pick }: { names: string[]; pick: Pick }): ReactNode {
  return (
    <Loaded answer={useAnswer('node.describe', { nodes: names })}>
      {({ nodes }) => <NodeCards nodes={nodes} pick={pick} />}
    </Loaded>
  );
}

const NO_NODES = (
  <Empty title="No node has joined">
    Add a machine with <code>berth worker</code>, or local ones with <code>berth up --workers 2</code>.
  </Empty>
);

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
      <Loaded answer={useLive(['cluster.map'], readMap)}>
        {(tiles) => (
          <NodeBoard
            tiles={tiles}
            empty={NO_NODES}
            cards={(names, pick) => <LiveCards names={names} pick={pick} />}
          />
        )}
      </Loaded>
    </>
  );
}
