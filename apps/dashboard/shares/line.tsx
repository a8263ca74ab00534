import type { ReactNode } from 'react';
import {
  START_DOUBTS,
  tellHidden,
  tellQuota,
  tellStartBriefly,
  type LineReport,
  type LineRow,
  type StartEstimate,
} from '#contracts';
import { useNowMs } from '../live/time.js';
import { formatCount, formatInstant, formatRoughly } from '../parts/format.js';
import { Ago } from '../parts/labels.js';
import { Empty } from '../parts/states.js';
import { Table } from '../parts/table.js';
import { horizonOf } from './horizon.js';
import { Work } from './work.js';

const timeOf = (start: StartEstimate | undefined): number | undefined =>
  start && start.kind !== 'unknown' ? start.atMs : undefined;

const LEADS = { by: 'Within', about: 'In about', 'not-before': 'Not within' };

function Start({ start, nowMs }: { start: StartEstimate | undefined; nowMs: number }): ReactNode {
  const told = tellStartBriefly(start, formatInstant);
  if (start?.kind === 'unknown')
    return (
      <span className="muted" title={told}>
        Unknown
      </span>
    );
  if (!start || start.atMs <= nowMs) return 'Any moment';
  return (
    <time title={told}>
      {LEADS[start.kind]} {formatRoughly(start.atMs - nowMs)}
    </time>
  );
}

/** From now until its start. */
function Wait({ start, part }: { start: StartEstimate | undefined; part(atMs: number): number }): ReactNode {
  if (start?.kind === 'unknown') return <span className="muted">Since {START_DOUBTS[start.because]}</span>;
  return (
    <span className="wait" aria-hidden>
      <i className={start?.kind ?? 'by'} style={{ width: `${100 * (start ? part(start.atMs) : 0)}%` }} />
    </span>
  );
}

export function Line({ report: { rows, behind } }: { report: LineReport }): ReactNode {
  const nowMs = useNowMs();
  const horizonMs = horizonOf(
    rows.map(({ start }) => timeOf(start)),
    nowMs,
  );
  const part = (atMs: number): number => Math.max(atMs - nowMs, 0) / horizonMs;
  const named =
    (cell: (row: LineRow) => ReactNode) =>
    (row: LineRow): ReactNode =>
      row.project && cell(row);
  const timeline = `The next ${formatRoughly(horizonMs)}`;
  return (
    <>
      <Table
        rows={rows}
        keyOf={({ job, group }, at) => job ?? (group ? `group ${group}` : at)}
        empty={
          <Empty title="Nothing is in line">
            Work that is held or blocked, or could never start, is not.
          </Empty>
        }
        grows="Waits because"
        columns={{
          Place: ({ place, atLeast }) => place && `${formatCount(place)}${atLeast ? '+' : ''}`,
          Work: (row) => (row.project ? <Work {...row} /> : <span className="muted">{tellHidden(row)}</span>),
          Starts: named(({ start }) => <Start start={start} nowMs={nowMs} />),
          [timeline]: named(({ start }) => <Wait start={start} part={part} />),
          Project: ({ project }) => project,
          Owner: ({ owner }) => owner,
          Tasks: ({ tasks }) => (tasks > 0 ? formatCount(tasks) : undefined),
          'Asks for': ({ waiting }) => waiting && tellQuota(waiting),
          Submitted: ({ sinceMs }) => sinceMs && <Ago atMs={sinceMs} />,
          'Waits because': ({ summary }) => summary && <span className="muted prose">{summary}</span>,
        }}
      />
      {behind > 0 && <footer className="pager muted">{formatCount(behind)} more in line</footer>}
    </>
  );
}
