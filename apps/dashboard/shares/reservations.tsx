import { Fragment, type ReactNode } from 'react';
import type { LineReport, MaintenanceWindow, ReservationSummary } from '#contracts';
import { useNowMs } from '../live/time.js';
import { formatCount, formatInstant, formatRoughly } from '../parts/format.js';
import { Link } from '../parts/labels.js';
import { Empty } from '../parts/states.js';
import { reservedHorizonOf } from './horizon.js';
import { Key } from './key.js';
import { Work } from './work.js';

const NAMED_NODES = 3;
const QUARTERS = [0, 1, 2, 3];

interface Scale {
  nowMs: number;
  horizonMs: number;
}

export const RESERVATION_KEY = <Key marks={{ firm: 'Firm', guess: 'A guess', closed: 'Maintenance' }} />;

function Nodes({ nodes, nodeCount }: Omit<MaintenanceWindow, 'fromMs'>): ReactNode {
  return (
    <span title={nodes.join(', ')}>
      {nodes.slice(0, NAMED_NODES).map((name, at) => (
        <Fragment key={name}>
          {at > 0 && ', '}
          <Link to="node" name={name} />
        </Fragment>
      ))}
      {nodeCount > NAMED_NODES && ` and ${formatCount(nodeCount - NAMED_NODES)} more`}
    </span>
  );
}

interface BarProps extends Scale {
  look: 'firm' | 'guess' | 'closed';
  fromMs: number;
  untilMs?: number;
}

/** One without an end fades out, and one beyond the horizon shows at its edge. */
function Bar({ look, fromMs, untilMs, nowMs, horizonMs }: BarProps): ReactNode {
  const percent = (atMs: number): number => Math.min((100 * Math.max(atMs - nowMs, 0)) / horizonMs, 100);
  const left = Math.min(percent(fromMs), 98);
  return (
    <i
      className={untilMs === undefined ? `${look} endless` : look}
      style={{ left: `${left}%`, width: `${percent(untilMs ?? Infinity) - left}%` }}
      title={`From ${formatInstant(fromMs)}${untilMs === undefined ? '' : ` until ${formatInstant(untilMs)}`}`}
    />
  );
}

const tellFrom = (fromMs: number, nowMs: number): string =>
  fromMs > nowMs ? `In ${formatRoughly(fromMs - nowMs)}` : 'Any moment';

function Reservation({ reservation, ...scale }: Scale & { reservation: ReservationSummary }): ReactNode {
  const { on, project, fromMs, untilMs, firm } = reservation;
  const length = fromMs && untilMs ? `for up to ${formatRoughly(untilMs - fromMs)}` : 'with no timeout';
  return (
    <li>
      <div>
        <p>
          <Work {...reservation} /> <span className="muted">{project}</span>
        </p>
        <p className="muted">
          {on === 'limit' ? (
            'A part of a limit'
          ) : (
            <>
              {on === 'bundles' ? 'Bundles on' : 'On'} <Nodes {...reservation} />
            </>
          )}
        </p>
      </div>
      <div className="track">
        {fromMs && <Bar look={firm ? 'firm' : 'guess'} {...{ fromMs, untilMs }} {...scale} />}
      </div>
      <div>
        <p>{fromMs ? `${tellFrom(fromMs, scale.nowMs)}${firm ? '' : ', a guess'}` : 'At no known time'}</p>
        <p className="muted">{length}</p>
      </div>
    </li>
  );
}

function Maintenance({ window, ...scale }: Scale & { window: MaintenanceWindow }): ReactNode {
  return (
    <li>
      <div>
        <p>Maintenance</p>
        <p className="muted">
          Of <Nodes {...window} />
        </p>
      </div>
      <div className="track">
        <Bar look="closed" fromMs={window.fromMs} {...scale} />
      </div>
      <div>
        <p>{tellFrom(window.fromMs, scale.nowMs)}</p>
        <p className="muted">until undrained</p>
      </div>
    </li>
  );
}

export function Reservations({ report }: { report: LineReport }): ReactNode {
  const nowMs = useNowMs();
  const { reservations, maintenance } = report;
  if (reservations.length + maintenance.length === 0)
    return (
      <Empty title="No room is reserved">
        Room is kept for work that smaller work would keep overtaking.
      </Empty>
    );
  const scale = { nowMs, horizonMs: reservedHorizonOf(report, nowMs) };
  return (
    <ul className="reservations">
      <li aria-hidden>
        <div className="quarters">
          {QUARTERS.map((at) => (
            <span key={at}>
              {at === 0 ? 'now' : `in ${formatRoughly((at * scale.horizonMs) / QUARTERS.length)}`}
            </span>
          ))}
        </div>
      </li>
      {reservations.map((reservation, at) => (
        <Reservation key={at} reservation={reservation} {...scale} />
      ))}
      {maintenance.map((window) => (
        <Maintenance key={window.fromMs} window={window} {...scale} />
      ))}
    </ul>
  );
}
