import type { ReactNode } from 'react';
import { counted, formatList, type LedgerEvent } from '#contracts';
import { formatInstant } from '../parts/format.js';
import { Link } from '../parts/labels.js';
import { Panel } from '../parts/layout.js';
import { usePages } from '../parts/pager.js';
import { Table } from '../parts/table.js';
import { hrefWith } from '../shell/route.js';

const ROWS = 15;

function tell(event: LedgerEvent): ReactNode {
  switch (event.type) {
    case 'group.created':
      return `${event.actor} created it with ${counted(event.data.bundles.length, 'bundle')}.`;
    case 'bundle.placed':
      return (
        <>
          Bundle {event.data.bundle} was placed on <Link to="node" name={event.data.node} />.
        </>
      );
    case 'group.placed':
      return 'Every bundle had a node.';
    case 'group.rescheduling': {
      const { node, reason, devicesOnly, bundles } = event.data;
      const cause = devicesOnly ? 'lost devices' : reason === 'drained' ? 'was drained' : 'was lost';
      return (
        <>
          Its repair began: <Link to="node" name={node} /> {cause}, and{' '}
          {bundles.length === 1 ? 'bundle' : 'bundles'} {formatList(bundles.map(String), 'and', 8)} had to
          move.
        </>
      );
    }
    case 'group.yielded':
      return 'It gave up its bundles, so that an older group could be repaired.';
    case 'group.preempted':
      return 'It was preempted, to make room for other work.';
    case 'group.removed':
      return `${event.actor} removed it.`;
    default:
      return event.type;
  }
}

/** Newest first. Each time leads to the group as it was then. */
export function GroupHistory({ events }: { events: LedgerEvent[] }): ReactNode {
  const { shown, pager } = usePages('history', events, ROWS);
  const isCut = events.at(-1)?.type !== 'group.created';
  return (
    <Panel title="History" tools={isCut && `The latest ${events.length} events`}>
      <Table
        rows={shown}
        keyOf={({ position }) => position}
        grows="What happened"
        columns={{
          When: ({ position, time }) => (
            <a href={hrefWith({ at: position })}>{formatInstant(Date.parse(time))}</a>
          ),
          'What happened': (event) => <span className="prose">{tell(event)}</span>,
        }}
      />
      {pager}
    </Panel>
  );
}
