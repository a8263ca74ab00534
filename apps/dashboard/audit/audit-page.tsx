import { useEffect, type ReactNode } from 'react';
import { ledgerFormat } from '#contracts';
import { PastTotals } from '../cluster/past-totals.js';
import { JobTable } from '../jobs/job-table.js';
import { useAnswer, useConnection, useLive } from '../live/connection.js';
import { useStore } from '../live/store.js';
import { NodeBoard } from '../nodes/node-board.js';
import { Heading, Panel } from '../parts/layout.js';
import { useCursor } from '../parts/pager.js';
import { Empty, Loaded, Loading } from '../parts/states.js';
import { setParameters, useAt, useHref } from '../shell/route.js';
import { Events } from './events.js';

/** How many events are listed on each side. Most are hidden from those who see only some projects. */
const REACH = { whole: 7, partial: 25 };
const ROWS = 25;

function EventsAround({ at }: { at: number }): ReactNode {
  const { caller, pulse } = useConnection();
  const reach = caller.projects ? REACH.partial : REACH.whole;
  const after = Math.max(at - reach - 1, 0);
  // Near the head, more events are yet to come.
  const until = Math.min(after + 2 * reach + 1, Math.max(useStore(pulse).position, at));
  const around = useLive(['events', after, until], async (client, signal) => {
    const { entries } = await client.query('events.list', { after, limit: until - after }, { signal });
    return entries.map((entry) => ledgerFormat.decodeIfKnown(entry));
  });
  return (
    <Panel title="Events">
      <Loaded answer={around}>
        {(events) => <Events events={events} position={at} onPick={(to) => setParameters({ at: to })} />}
      </Loaded>
    </Panel>
  );
}

function RunningJobs(): ReactNode {
  const { cursor, pager } = useCursor('jobs');
  const answer = useAnswer('job.list', { states: ['RUNNING'], before: cursor, limit: ROWS });
  return (
    <Panel title="Running jobs" tools={<a href={useHref('jobs')}>Search all jobs as they were then</a>}>
      <Loaded answer={answer}>
        {({ jobs, next }) => (
          <>
            <JobTable jobs={jobs} empty={<Empty title="No job was running" />} />
            {pager(next)}
          </>
        )}
      </Loaded>
    </Panel>
  );
}

/** It always shows a position, at first the latest. */
export function AuditPage(): ReactNode {
  const at = useAt();
  const { position: head } = useStore(useConnection().pulse);
  useEffect(() => {
    if (at === undefined && head > 0) setParameters({ at: head });
  }, [at, head]);
  if (at === undefined) return <Loading />;
  return (
    <>
      <Heading title="Audit" />
      <div className="split">
        <div className="stack">
          <PastTotals />
          <NodeBoard />
          <RunningJobs />
        </div>
        <EventsAround at={at} />
      </div>
    </>
  );
}
