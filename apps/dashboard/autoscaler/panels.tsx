import type { ReactNode } from 'react';
import type { ScaleStatus } from '#contracts';
import { formatCount, formatPrice } from '../parts/format.js';
import { Ago, Badge, Link } from '../parts/labels.js';
import { Panel } from '../parts/layout.js';
import { usePages } from '../parts/pager.js';
import { Empty } from '../parts/states.js';
import { Table } from '../parts/table.js';

const ROWS = 15;

export function NodeTypes({ types }: Pick<ScaleStatus, 'types'>): ReactNode {
  return (
    <Panel title="Node types">
      <Table
        rows={types}
        keyOf={({ name }) => name}
        empty={<Empty title="No node types" />}
        grows="Problem"
        columns={{
          Type: ({ name }) => name,
          Provider: ({ provider }) => provider,
          Instances: ({ instances }) => formatCount(instances),
          Limits: ({ min, max }) => `${min} to ${max}`,
          'Cost an hour': ({ costPerHour }) => formatPrice(costPerHour),
          Problem: ({ problem }) => <span className={problem ? 'prose' : 'muted'}>{problem ?? 'none'}</span>,
        }}
      />
    </Panel>
  );
}

export function WaitingWork({ work }: Pick<Required<ScaleStatus>['demand'], 'work'>): ReactNode {
  const { shown, pager } = usePages('work', work, ROWS);
  return (
    <Panel title="First in the queue">
      <Table
        rows={shown}
        keyOf={({ kind, name }) => `${kind} ${name}`}
        grows="What is being done"
        columns={{
          Work: ({ kind, name }) => <Link to={kind} name={name} />,
          Waiting: ({ waiting }) => formatCount(waiting),
          'What is being done': ({ note }) => <span className="prose">{note}</span>,
        }}
      />
      {pager}
    </Panel>
  );
}

export function Instances({ instances }: Pick<ScaleStatus, 'instances'>): ReactNode {
  const { shown, pager } = usePages('instances', instances, ROWS);
  return (
    <Panel title="Instances">
      <Table
        rows={shown}
        keyOf={({ instance }) => instance}
        empty={<Empty title="No instance is running" />}
        columns={{
          Instance: ({ instance, state }) =>
            state === 'RUNNING' || state === 'DRAINING' ? <Link to="node" name={instance} /> : instance,
          State: ({ state }) => <Badge state={state} />,
          Type: ({ nodeType }) => nodeType,
          "Provider's id": ({ providerId }) => providerId,
          'Price an hour': ({ pricePerHour }) => formatPrice(pricePerHour),
          Requested: ({ requestedAtMs }) => <Ago atMs={requestedAtMs} />,
        }}
      />
      {pager}
    </Panel>
  );
}

export function Decisions({ decisions }: Pick<ScaleStatus, 'decisions'>): ReactNode {
  const { shown, pager } = usePages('decisions', decisions.toReversed(), ROWS);
  return (
    <Panel title="Decisions">
      <Table
        rows={shown}
        keyOf={(_, index) => index}
        empty={<Empty title="Nothing was decided yet" />}
        grows="Reason"
        columns={{
          When: ({ time }) => <Ago atMs={Date.parse(time)} />,
          Decision: ({ type }) => <Badge state={type.replace('instance.', '').toUpperCase()} />,
          Instance: ({ instance }) => instance,
          Reason: ({ reason }) => <span className="prose">{reason}</span>,
        }}
      />
      {pager}
    </Panel>
  );
}
