import type { ReactNode } from 'react';
import type { ScaleStatus } from '#contracts';
import { useAnswer } from '../live/connection.js';
import { formatCount, formatPrice } from '../parts/format.js';
import { Figure, Heading } from '../parts/layout.js';
import { Empty, Loaded } from '../parts/states.js';
import { Decisions, Instances, NodeTypes, WaitingWork } from './panels.js';

function Status({ status }: { status: ScaleStatus }): ReactNode {
  const { types, instances, decisions, demand, costPerHour } = status;
  if (types.length + instances.length + decisions.length === 0)
    return (
      <div className="panel">
        <Empty title="No node types">
          The autoscaler launches nothing until you apply a NodeType with <code>berth apply -f FILE</code>.
        </Empty>
      </div>
    );
  const sum = (key: 'instances' | 'max'): string =>
    formatCount(types.reduce((total, type) => total + type[key], 0));
  return (
    <>
      <div className="figures">
        <Figure title="Cost" value={formatPrice(costPerHour)} of="an hour" />
        <Figure title="Instances" value={sum('instances')} of={`of at most ${sum('max')}`} />
        <Figure
          title="Demand"
          value={formatCount(demand?.waiting ?? 0)}
          of="tasks and bundles without a node"
        />
      </div>
      <NodeTypes types={types} />
      {demand && demand.work.length > 0 && <WaitingWork work={demand.work} />}
      <Instances instances={instances} />
      <Decisions decisions={decisions} />
    </>
  );
}

export function AutoscalerPage(): ReactNode {
  return (
    <>
      <Heading title="Autoscaler" />
      <Loaded answer={useAnswer('scale.status', {})}>{(status) => <Status status={status} />}</Loaded>
    </>
  );
}
