import type { ReactNode } from 'react';
import { GpuUse } from '../measured/measured-use.js';
import { NodeBoard } from '../nodes/node-board.js';
import { Heading } from '../parts/layout.js';
import { PeriodChoice } from '../parts/period.js';
import { LoadCharts } from './load-charts.js';

export function ClusterPage(): ReactNode {
  return (
    <>
      <Heading title="Cluster" tools={<PeriodChoice />} />
      <LoadCharts />
      <GpuUse />
      <NodeBoard />
    </>
  );
}
