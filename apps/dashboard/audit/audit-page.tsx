import { useEffect, useState, type ReactNode } from 'react';
import { ledgerFormat } from '#contracts';
import { useConnection, useLive } from '../live/connection.js';
import { useStore } from '../live/store.js';
import { PastMoment } from '../live/time.js';
import { formatCount, formatInstant } from '../parts/format.js';
import { Heading, Panel } from '../parts/layout.js';
import { Empty, Loaded, Loading } from '../parts/states.js';
import { useParameter } from '../shell/route.js';
import { Events } from './events.js';
import { GoToTime } from './go-to-time.js';
import { PastCluster } from './past-cluster.js';

/** A drag passes many positions; only one that it rests on for this long is fetched. */
const SETTLE_MS = 60;
/** How many events are listed on each side. Most are hidden from those who see only some projects. */
const REACH = { whole: 7, partial: 25 };

function useSettled(value: number): number {
  const [settled, setSettled] = useState(value);
  useEffect(() => {
    const timer = setTimeout(() => setSettled(value), SETTLE_MS);
    return () => clearTimeout(timer);
  }, [value]);
  return settled;
}

function Audit({ head }: { head: number }): ReactNode {
  const seesAll = useConnection().may('snapshot.find');
  const [openedAt] = useState(head);
  const [typed, setTyped] = useParameter('at');
  const position = Math.min(Math.max(Math.trunc(Number(typed || openedAt)) || 1, 1), head);
  const go = (to: number): void => setTyped(String(Math.min(Math.max(to, 1), head)));
  const settled = useSettled(position);
  const reach = seesAll ? REACH.whole : REACH.partial;
  const around = useLive(['events', settled], async (client, signal) => {
    const after = Math.max(settled - reach - 1, 0);
    const { entries } = await client.query('events.list', { after, limit: 2 * reach + 1 }, { signal });
    return entries.map((entry) => ledgerFormat.decodeIfKnown(entry));
  });
  const time = around.data?.findLast((event) => event.position <= settled)?.time;
  const atMs = time === undefined ? undefined : Date.parse(time);

  return (
    <>
      <Heading title="Audit" tools={seesAll && <GoToTime head={head} onFound={go} />}>
        <span className="muted">
          Position {formatCount(position)} of {formatCount(head)}
          {seesAll && atMs && ` · ${formatInstant(atMs)}`}
        </span>
      </Heading>
      <div className="panel slider">
        <button onClick={() => go(position - 1)}>Back</button>
        <input
          type="range"
          aria-label="Position"
          min={1}
          max={head}
          value={position}
          onChange={({ target }) => go(target.valueAsNumber)}
        />
        <button onClick={() => go(position + 1)}>Forward</button>
        <button onClick={() => go(head)}>Latest</button>
      </div>
      <div className="split">
        {seesAll ? (
          <PastMoment value={atMs}>
            <PastCluster position={settled} />
          </PastMoment>
        ) : (
          <div className="panel">
            <Empty title="The past state is for administrators">
              Rebuilding it takes every project's events. Those of your own projects are listed here.
            </Empty>
          </div>
        )}
        <Panel title="Events">
          <Loaded answer={around}>
            {(events) => <Events events={events} position={position} onPick={go} />}
          </Loaded>
        </Panel>
      </div>
    </>
  );
}

export function AuditPage(): ReactNode {
  const { position, restores } = useStore(useConnection().pulse);
  return position === 0 ? <Loading /> : <Audit key={restores} head={position} />;
}
