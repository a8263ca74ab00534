import type { ReactNode } from 'react';
import { formatDemand, ledgerFormat, type GroupDetail } from '#contracts';
import { JobTable } from '../jobs/job-table.js';
import { useAnswer } from '../live/connection.js';
import { formatDevices, formatInstant, formatWord } from '../parts/format.js';
import { Badge, Link } from '../parts/labels.js';
import { Facts, Heading, Panel } from '../parts/layout.js';
import { useCursor, usePages } from '../parts/pager.js';
import { Empty, Loaded } from '../parts/states.js';
import { Table } from '../parts/table.js';
import { Why } from '../parts/why.js';
import { hrefOf, useParameter } from '../shell/route.js';
import { GroupHistory } from './group-history.js';

const ROWS = 25;
const KEPT_EVENTS = 1000;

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

/** Between these positions, the name was this group's. */
function Jobs({ name, after, before }: { name: string; after: number; before?: number }): ReactNode {
  const { cursor, pager } = useCursor('jobs');
  const answer = useAnswer('job.list', { group: name, before: cursor ?? before, limit: ROWS });
  return (
    <Panel title="Jobs">
      <Loaded answer={answer}>
        {({ jobs, next = 0 }) => (
          <>
            <JobTable
              jobs={jobs.filter(({ position }) => position > after)}
              empty={<Empty title="No job was submitted into it" />}
            />
            {pager(next > after ? next : undefined)}
          </>
        )}
      </Loaded>
    </Panel>
  );
}

function Story({ group: { name, position } }: { group: GroupDetail }): ReactNode {
  return (
    <Loaded answer={useAnswer('group.events', { group: name, before: position + 1, limit: KEPT_EVENTS })}>
      {({ entries }) => {
        const events = entries.map((entry) => ledgerFormat.decode(entry));
        const removal = events.find(({ type }) => type === 'group.removed');
        return (
          <>
            <Jobs name={name} after={position} before={removal?.position} />
            <GroupHistory events={events} />
          </>
        );
      }}
    </Loaded>
  );
}

/** A name can be used again, so a job's link says `before` which position its group was created. */
export function GroupPage({ name }: { name: string }): ReactNode {
  const [before] = useParameter('before');
  return (
    <Loaded answer={useAnswer('group.get', { group: name, before: parseInt(before, 10) || undefined })}>
      {(group) => (
        <>
          <Heading title={group.name}>
            <Badge state={group.state} />
          </Heading>
          {group.state !== 'REMOVED' && <Why of={group.name} />}
          <div className="split">
            <div className="stack">
              <Bundles group={group} />
              <Story group={group} />
            </div>
            <Panel title="Details">
              <Facts
                facts={{
                  Strategy: formatWord(group.strategy),
                  Project: group.project,
                  Owner: group.owner,
                  Created: (
                    <a href={hrefOf('audit', { at: group.position })}>{formatInstant(group.createdAtMs)}</a>
                  ),
                }}
              />
            </Panel>
          </div>
        </>
      )}
    </Loaded>
  );
}
