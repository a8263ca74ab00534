import type { ReactNode } from 'react';
import { formatDemand, type GroupDetail } from '#contracts';
import { useAnswer } from '../live/connection.js';
import { formatDevices, formatInstant, formatWord } from '../parts/format.js';
import { Badge, Link } from '../parts/labels.js';
import { Facts, Heading, Panel } from '../parts/layout.js';
import { usePages } from '../parts/pager.js';
import { Loaded } from '../parts/states.js';
import { Table } from '../parts/table.js';
import { Why } from '../parts/why.js';

const ROWS = 50;

function Bundles({ group }: { group: GroupDetail }): ReactNode {
  const { shown, pager } = usePages(
    'bundles',
    group.bundles.map((bundle, index) => ({ ...bundle, index })),
    ROWS,
  );
  const unplaced = group.state === 'REMOVED' ? 'Released' : <Badge state="PENDING">Waits for a node</Badge>;
  return (
    <Panel title="Bundles">
      <Table
        rows={shown}
        keyOf={({ index }) => index}
        columns={{
          Bundle: ({ index }) => index,
          Node: ({ node }) => (node ? <Link to="node" name={node} /> : unplaced),
          Reserves: ({ demand }) => formatDemand(demand).replaceAll(',', ', '),
          Devices: ({ devices }) => formatDevices(devices),
          'Attempts inside': ({ attempts }) => attempts,
        }}
      />
      {pager}
    </Panel>
  );
}

export function GroupPage({ name }: { name: string }): ReactNode {
  return (
    <Loaded answer={useAnswer('group.get', { group: name })}>
      {(group) => (
        <>
          <Heading title={group.name}>
            <Badge state={group.state} />
          </Heading>
          <Why of={group.name} />
          <div className="split">
            <Bundles group={group} />
            <Panel title="Details">
              <Facts
                facts={{
                  Strategy: formatWord(group.strategy),
                  Project: group.project,
                  Owner: group.owner,
                  Created: <a href={`#/audit?at=${group.position}`}>{formatInstant(group.createdAtMs)}</a>,
                }}
              />
            </Panel>
          </div>
        </>
      )}
    </Loaded>
  );
}
