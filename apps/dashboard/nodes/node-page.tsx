import type { ReactNode } from 'react';
import { describeAbilities, formatBytes, formatDemand, type NodeDetail } from '#contracts';
import { statusOfLive, type LiveAttempt } from '../jobs/attempt-rows.js';
import { useAnswer } from '../live/connection.js';
import { useNowMs } from '../live/time.js';
import { NodeUse } from '../measured/measured-use.js';
import { formatDevices, formatInstant } from '../parts/format.js';
import { Ago, Badge, Link } from '../parts/labels.js';
import { Facts, Heading, Panel } from '../parts/layout.js';
import { usePages } from '../parts/pager.js';
import { Empty, Loaded } from '../parts/states.js';
import { Table } from '../parts/table.js';
import { Causes } from './causes.js';
import { DrainActions } from './drain-actions.js';
import { NodeState } from './node-state.js';
import { Gpus, Meters } from './use.js';

const ROWS = 25;

function HolderState({ holder }: { holder: LiveAttempt }): ReactNode {
  const { state, label, note } = statusOfLive(holder, useNowMs());
  return (
    <>
      <Badge state={state}>{label}</Badge>
      {note && <p className="muted">{note}</p>}
    </>
  );
}

function Holders({ node }: { node: NodeDetail }): ReactNode {
  const attempts = usePages('attempts', node.holders, ROWS);
  const bundles = usePages('bundles', node.reservations, ROWS);
  const unlisted = (count: number): string => (count > 0 ? `${count} more are not listed` : '');
  return (
    <div className="stack">
      <Panel title="Attempts" tools={unlisted(node.attempts - node.holders.length)}>
        <Table
          rows={attempts.shown}
          keyOf={({ attempt }) => attempt}
          empty={
            <Empty title={node.attempts > 0 ? 'Nothing of your projects runs here' : 'Nothing runs here'} />
          }
          columns={{
            Job: ({ job, jobName }) => (
              <Link to="job" name={job}>
                {jobName}
              </Link>
            ),
            Task: ({ task }) => task,
            State: (holder) => <HolderState holder={holder} />,
            Project: ({ project }) => project,
            Holds: ({ resources }) => formatDemand(resources),
            Devices: ({ devices }) => formatDevices(devices),
            Placed: ({ placedAtMs }) => <Ago atMs={placedAtMs} />,
          }}
        />
        {attempts.pager}
      </Panel>
      <NodeUse node={node.name} />
      {node.bundles > 0 && (
        <Panel title="Bundles" tools={unlisted(node.bundles - node.reservations.length)}>
          <Table
            rows={bundles.shown}
            keyOf={({ group, bundle }) => `${group}/${bundle}`}
            columns={{
              Group: ({ group }) => <Link to="group" name={group} />,
              Bundle: ({ bundle }) => bundle,
              Devices: ({ devices }) => formatDevices(devices),
            }}
          />
          {bundles.pager}
        </Panel>
      )}
    </div>
  );
}

function factsOf(node: NodeDetail): Record<string, ReactNode> {
  const { address, version, labels, drain, maintenance, withheldBytes } = node;
  const deadlineAtMs = (drain ?? maintenance)?.deadlineAtMs;
  return {
    Address: address,
    Version: version ?? 'unknown',
    ...describeAbilities(node),
    Labels: Object.entries(labels)
      .map((label) => label.join('='))
      .join('\n'),
    'Drained for': drain?.reason,
    Maintenance: maintenance && formatInstant(maintenance.atMs),
    Deadline: deadlineAtMs && formatInstant(deadlineAtMs),
    Withheld: withheldBytes && `reservations of ${formatBytes(withheldBytes)} or more`,
  };
}

export function NodePage({ name }: { name: string }): ReactNode {
  return (
    <Loaded answer={useAnswer('node.get', { node: name })}>
      {(node) => (
        <>
          <Heading title={node.name} tools={<DrainActions node={node} />}>
            <NodeState node={node} />
          </Heading>
          <Causes node={node} />
          <div className="split">
            <Holders node={node} />
            <div className="stack">
              <Panel title="Reserved">
                <div className="padded">
                  <Meters node={node} />
                  <Gpus node={node} />
                </div>
              </Panel>
              <Panel title="Details">
                <Facts facts={factsOf(node)} />
              </Panel>
            </div>
          </div>
        </>
      )}
    </Loaded>
  );
}
