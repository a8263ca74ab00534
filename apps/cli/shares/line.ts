// The tables of `berth line`.
import {
  counted,
  formatList,
  tellHidden,
  tellQuota,
  tellStartBriefly,
  type MaintenanceWindow,
  type LineReport,
  type LineRow,
  type ReservationSummary,
  type WorkReference,
} from '#contracts';
import { tellWhen } from '#domain/cluster';
import { shortened } from '../output/format.js';
import { formatTable } from '../output/table.js';

const NAME_WIDTH = 24;

const idOf = ({ job, group }: WorkReference): string | undefined => job ?? (group && `group ${group}`);

/** Such as "a, b, c and 7 others". */
function tellNodes({ nodes, nodeCount }: Omit<MaintenanceWindow, 'fromMs'>): string {
  const named = nodes.slice(0, nodeCount > 4 ? 3 : 4);
  return formatList(
    nodeCount > named.length ? [...named, counted(nodeCount - named.length, 'other')] : named,
  );
}

function formatRows(rows: LineRow[], when: (atMs: number) => string): Promise<string> {
  return formatTable(rows, {
    PLACE: ({ place, atLeast }) => place && `${place}${atLeast ? '+' : ''}`,
    JOB: (row) => idOf(row) ?? `(${tellHidden(row)})`,
    NAME: ({ name }) => name && shortened(name, NAME_WIDTH),
    PROJECT: ({ project }) => project,
    OWNER: ({ owner }) => owner,
    TASKS: ({ tasks }) => tasks || undefined,
    'WAITS FOR': ({ waiting }) => waiting && tellQuota(waiting),
    START: ({ project, start }) => project && tellStartBriefly(start, when),
  });
}

function formatReservations(all: ReservationSummary[], when: (atMs: number) => string): Promise<string> {
  return formatTable(all, {
    'RESERVED FOR': (it) => idOf(it) ?? '(another project)',
    NAME: ({ name }) => name && shortened(name, NAME_WIDTH),
    ON: (it) =>
      it.on === 'limit' ? 'a limit' : `${it.on === 'bundles' ? 'bundles on ' : ''}${tellNodes(it)}`,
    FROM: ({ fromMs, firm }) => (fromMs ? `${when(fromMs)}${firm ? '' : ', a guess'}` : 'unknown'),
    UNTIL: ({ untilMs }) => (untilMs ? when(untilMs) : 'it ends'),
  });
}

export async function formatLine(report: LineReport, nowMs: number): Promise<string> {
  const { rows, behind, reservations, maintenance } = report;
  const when = (atMs: number): string => tellWhen(atMs, nowMs);
  const parts = [
    rows.length > 0 ? await formatRows(rows, when) : 'Nothing is in line.',
    behind > 0 && `${counted(behind, 'more job')} or ${behind === 1 ? 'group is' : 'groups are'} in line.`,
    reservations.length > 0 && (await formatReservations(reservations, when)),
    maintenance.map((it) => `Maintenance of ${tellNodes(it)} begins at ${when(it.fromMs)}.`).join('\n'),
  ];
  return parts.filter(Boolean).join('\n\n');
}
