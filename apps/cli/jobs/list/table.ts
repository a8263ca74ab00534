// The table of `berth jobs`. It leaves out what says nothing, and then cuts its longest cells until it fits.
import { formatAge, formatCommandLine, formatDuration, formatMillis, type JobSummary } from '#contracts';
import { shortened } from '../../output/format.js';
import { plain } from '../../output/print.js';
import { formatTable, type Columns } from '../../output/table.js';

interface Column {
  heading: string;
  cell(job: JobSummary, nowMs: number): string | undefined;
  /** It is never cut below this. Without one, it is never cut. */
  leastWidth?: number;
  cut?(text: string, width: number): string;
}

export interface Layout {
  /** `Infinity` cuts nothing. */
  width: number;
  nowMs: number;
  /** The headings of columns whose value the reader has just typed. */
  known?: string[];
}

const GAP = 2;
const LEAST_NODES_WIDTH = 8;
/** The command gives way first, down to this. */
const USEFUL_COMMAND_WIDTH = 16;

const LEDGER_REASONS: Record<NonNullable<JobSummary['waitsFor']>, string> = {
  release: 'held',
  dependencies: 'dependencies',
  'max-running': 'throttled',
  backoff: 'waits to retry',
};

function formatTasks({ tasks: { total, succeeded, running, failed }, lost }: JobSummary): string {
  const others = total > 1 ? [running && `${running} running`, failed && `${failed} failed`] : [];
  return [`${succeeded}/${total}`, ...others, lost && `${lost} lost`].filter(Boolean).join(', ');
}

/** The state already says that some run, and nothing else says that some failed. */
function cutTasks(text: string, width: number): string {
  return text.length > width ? shortened(text.replace(/, \d+ running/, ''), width) : text;
}

function formatPlace({ nodes = [], moreNodes, waitsFor, waitReason, pulling }: JobSummary): string {
  const reason = waitsFor ? LEDGER_REASONS[waitsFor] : (waitReason ?? (pulling && 'pulling its image'));
  const names = [...nodes, ...(moreNodes ? ['...'] : [])].join();
  return [names, reason && `(${reason})`].filter(Boolean).join(' ');
}

/** The reason is kept, where there is room for it. */
function cutPlace(text: string, width: number): string {
  const [, names = text, reason = ''] = /^(\S+)( \(.*)$/.exec(text) ?? [];
  const room = width - reason.length;
  return room >= LEAST_NODES_WIDTH ? shortened(names, room) + reason : shortened(text, width);
}

/** Names in a series differ at their ends. */
function cutMiddle(text: string, width: number): string {
  const characters = [...text];
  if (characters.length <= width) return text;
  const kept = Math.floor((width - 3) / 2);
  return shortened(text, width - kept) + characters.slice(-kept).join('');
}

const NAME: Column = { heading: 'NAME', cell: (job) => job.name, leastWidth: 14, cut: cutMiddle };
/** Where there is no room for both. */
const NAME_OR_COMMAND: Column = { ...NAME, cell: (job) => job.name ?? formatCommandLine(job) };

const COLUMNS: Column[] = [
  { heading: 'ID', cell: (job) => job.id },
  NAME,
  { heading: 'STATE', cell: (job) => job.state },
  { heading: 'TASKS', cell: formatTasks, leastWidth: 12, cut: cutTasks },
  {
    heading: 'GPUS',
    cell: ({ gpuMillis, tasks }) =>
      gpuMillis ? `${formatMillis(gpuMillis)}${tasks.total > 1 ? ' each' : ''}` : undefined,
  },
  { heading: 'OWNER', cell: (job) => job.owner, leastWidth: 8, cut: cutMiddle },
  { heading: 'PROJECT', cell: (job) => job.project, leastWidth: 8 },
  { heading: 'GROUP', cell: (job) => job.group, leastWidth: 8 },
  {
    heading: 'AGE',
    cell: (job, nowMs) => formatAge(nowMs - job.submittedAtMs),
  },
  {
    heading: 'TOOK',
    cell: (job) => (job.endedAtMs ? formatDuration(job.endedAtMs - job.submittedAtMs) : undefined),
  },
  { heading: 'NODES (WHY IT WAITS)', cell: formatPlace, leastWidth: 22, cut: cutPlace },
  { heading: 'COMMAND', cell: formatCommandLine, leastWidth: 12 },
];

/** It is left out sooner than any but the command is cut. */
const LEAST_USEFUL = 'TOOK';
/** The order in which others are left out, while cutting is not enough. */
const DROPPED = ['GROUP', 'PROJECT', 'COMMAND', 'AGE'];

type Filled = Column & { cells: string[]; width: number };

const widthOf = (columns: Filled[], each = (column: Filled): number => column.width): number =>
  columns.reduce((sum, column) => sum + each(column) + GAP, -GAP);
const isCommand = ({ heading }: Column): boolean => heading === 'COMMAND';
const leastOf = ({ width, leastWidth = width }: Filled): number => Math.min(width, leastWidth);

function fit(all: Filled[], width: number): Filled[] {
  const uncut = (column: Filled): number =>
    isCommand(column) ? Math.min(column.width, USEFUL_COMMAND_WIDTH) : column.width;
  let columns = widthOf(all, uncut) > width ? all.filter(({ heading }) => heading !== LEAST_USEFUL) : all;
  for (const heading of DROPPED)
    if (widthOf(columns, leastOf) > width) columns = columns.filter((it) => it.heading !== heading);
  const command = columns.find(isCommand);
  const excess = widthOf(columns) - width;
  if (command && excess > 0) command.width = Math.max(command.width - excess, uncut(command));
  while (widthOf(columns) > width) {
    const [loosest] = [...columns].sort((a, b) => b.width - leastOf(b) - (a.width - leastOf(a)));
    if (!loosest || loosest.width === leastOf(loosest)) break;
    loosest.width--;
  }
  return columns;
}

function fill(columns: Column[], jobs: readonly JobSummary[], nowMs: number): Filled[] {
  return columns.flatMap((column) => {
    const cells = jobs.map((job) => plain(column.cell(job, nowMs) ?? ''));
    const width = cells.reduce((most, { length }) => Math.max(most, length), 0);
    return width > 0 ? { ...column, cells, width: Math.max(width, column.heading.length) } : [];
  });
}

export function formatJobs(
  jobs: readonly JobSummary[],
  { width, nowMs, known = [] }: Layout,
): Promise<string> {
  const isOneProject = jobs.every(({ project }) => project === jobs[0]?.project);
  const leftOut = width === Infinity ? [] : [...known, ...(isOneProject ? ['PROJECT'] : [])];
  const telling = COLUMNS.filter(({ heading }) => !leftOut.includes(heading));
  let fitted = fit(fill(telling, jobs, nowMs), width);
  if (!fitted.some(isCommand)) {
    const merged = telling.flatMap((column) =>
      isCommand(column) ? [] : column === NAME ? NAME_OR_COMMAND : column,
    );
    fitted = fit(fill(merged, jobs, nowMs), width);
  }
  const columns: Columns<number> = {};
  for (const { heading, cells, width, cut = shortened } of fitted)
    columns[heading] = (row) => cut(cells[row] ?? '', width);
  return formatTable([...jobs.keys()], columns);
}
