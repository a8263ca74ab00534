import { setTimeout as sleep } from 'node:timers/promises';
import type { BerthClient } from '#client';
import { numberOfJob } from '#contracts';
import { clientFor, findTargets } from '../job-ids.js';
import { printLines, refuse } from '../messages.js';
import { Options, splitList, Syntax } from '../options/getopt.js';
import { positive } from '../options/values.js';
import { CLUSTER_NAME } from '../partitions.js';
import * as of from './job-fields.js';
import { filterOf } from './job-filter.js';
import { addSpecs, expanded, idOf, queuedRows, rowsOfTargets, rowsSince, type JobRow } from './job-rows.js';
import { LIVE_STATES, MIN_JOB_AGE_MS, STATE_CODES } from './job-states.js';
import { formatColumns, letterColumns, namedColumns, type Column } from './table.js';
import { formatMoment, formatSize, formatSpan } from './units.js';

const NONE = '(null)';

// prettier-ignore
const SYNTAX = new Syntax('squeue [OPTIONS]', [
  'account|A=', 'all|a', 'array|r', 'clusters|M=', 'format|o=', 'Format|O=', 'iterate|i=', 'jobs|j?', 'local', 'long|l', 'me',
  'name|n=', 'noconvert', 'nodelist|w=', 'noheader|h', 'only-job-state', 'partition|p=', 'sort|S=', 'start', 'steps|s?', 'states|t=', 'user|u=',
], new Set(['start', 'steps']));
const FORMATS = {
  plain: '%.18i %.9P %.8j %.8u %.2t %.10M %.6D %R',
  long: '%.18i %.9P %.8j %.8u %.8T %.10M %.9l %.6D %R',
};

const variable = (name: string, letter: string, of_: string, title?: string): of.JobField => ({
  ...{ name, letter, title, needs: 'spec' },
  value: (row) => of.variableOf(row, of_, NONE),
});

function timeLeftOf(row: JobRow): string {
  return row.job.timeoutMs ? formatSpan(row.job.timeoutMs - of.elapsedMsOf(row), true) : 'UNLIMITED';
}

function gresOf({ job }: JobRow): string {
  const { count, models = [] } = job.demand?.gpu ?? {};
  return count ? ['gres:gpu', ...models.slice(0, 1), count].join(':') : 'N/A';
}

// prettier-ignore
const FIELDS: of.JobField[] = [
  { name: 'JobArrayID', letter: 'i', title: 'JOBID', value: idOf },
  { name: 'JobID', letter: 'A', value: ({ job, serial }) => serial ?? numberOfJob(job.id) },
  { name: 'ArrayJobID', letter: 'F', title: 'ARRAY_JOB_ID', value: ({ job }) => numberOfJob(job.id) },
  { name: 'ArrayTaskID', letter: 'K', title: 'ARRAY_TASK_ID', value: (row) => of.indexOf(row) ?? 'N/A' },
  { name: 'Name', letter: 'j', value: of.nameOf },
  { name: 'UserName', letter: 'u', title: 'USER', value: ({ job }) => job.owner },
  { name: 'Account', letter: 'a', value: ({ job }) => job.project },
  { name: 'Partition', letter: 'P', value: of.partitionOf },
  { name: 'Cluster', value: () => CLUSTER_NAME },
  { name: 'StateCompact', letter: 't', title: 'ST', value: ({ state }) => STATE_CODES[state] ?? state },
  { name: 'State', letter: 'T', value: ({ state }) => state },
  { name: 'Reason', letter: 'r', value: ({ reason }) => reason },
  { name: 'ReasonList', letter: 'R', title: 'NODELIST(REASON)', value: (row) => (row.reason === 'None' ? of.nodeListOf(row) : `(${row.reason})`) },
  { name: 'NodeList', letter: 'N', value: of.nodeListOf },
  { name: 'BatchHost', letter: 'B', title: 'EXEC_HOST', value: ({ nodes }) => nodes[0] ?? 'n/a' },
  { name: 'NumNodes', letter: 'D', title: 'NODES', value: ({ nodeCount }) => nodeCount },
  { name: 'NumCPUs', letter: 'C', title: 'CPUS', value: of.cpusOf },
  { name: 'MinCpus', letter: 'c', title: 'MIN_CPUS', value: (row) => of.cpusOf(row) / row.nodeCount },
  { name: 'MinMemory', letter: 'm', title: 'MIN_MEMORY', value: ({ job }) => formatSize(job.demand?.memoryBytes ?? 0) },
  { name: 'tres-per-node', letter: 'b', title: 'TRES_PER_NODE', value: gresOf },
  { name: 'tres-alloc', title: 'TRES_ALLOC', value: of.tresOf },
  { name: 'TimeUsed', letter: 'M', title: 'TIME', value: (row) => formatSpan(of.elapsedMsOf(row), true) },
  { name: 'TimeLimit', letter: 'l', title: 'TIME_LIMIT', value: (row) => of.timeLimitOf(row, true) },
  { name: 'TimeLeft', letter: 'L', title: 'TIME_LEFT', value: timeLeftOf },
  { name: 'SubmitTime', letter: 'V', title: 'SUBMIT_TIME', value: ({ job }) => formatMoment(job.submittedAtMs) },
  { name: 'StartTime', letter: 'S', title: 'START_TIME', value: ({ startedAtMs }) => formatMoment(startedAtMs, 'N/A') },
  { name: 'EndTime', letter: 'e', title: 'END_TIME', value: (row) => formatMoment(of.expectedEndOf(row), 'N/A') },
  { name: 'PriorityLong', letter: 'Q', title: 'PRIORITY', value: ({ job }) => job.priority ?? 0 },
  { name: 'Priority', letter: 'p', value: ({ job }) => job.priority ?? 0 },
  { name: 'Nice', letter: 'y', value: ({ job }) => 0 - (job.priority ?? 0) },
  { name: 'Command', letter: 'o', needs: 'spec', value: of.commandOf },
  { name: 'WorkDir', letter: 'Z', title: 'WORK_DIR', needs: 'spec', value: of.folderOf },
  variable('Comment', 'k', 'SLURM_JOB_COMMENT'),
  variable('Dependency', 'E', 'SLURM_JOB_DEPENDENCY'),
  variable('Feature', 'f', 'SLURM_JOB_CONSTRAINTS', 'FEATURES'),
  variable('QOS', 'q', 'SLURM_JOB_QOS'),
  variable('Reservation', 'v', 'SLURM_JOB_RESERVATION'),
  variable('WCKey', 'w', 'SLURM_WCKEY'),
];
/** A job that has ended has these without its spec. */
const IN_SUMMARY = 'iAFKjuatTrRNBDMVS';

function columnsOf(options: Options): Column<of.JobField>[] {
  const byLetter = (format: string): Column<of.JobField>[] => letterColumns(FIELDS, format);
  if (options.last('format', 'Format')?.name === 'Format')
    return options.read('Format', (format) => namedColumns(FIELDS, format)) ?? [];
  return options.read('format', byLetter) ?? byLetter(options.has('long') ? FORMATS.long : FORMATS.plain);
}

/** By letter, for the fields whose text is not in the order of their amounts. */
const AMOUNTS: Record<string, (row: JobRow) => number> = {
  M: of.elapsedMsOf,
  l: ({ job }) => job.timeoutMs ?? Infinity,
  L: (row) => (row.job.timeoutMs ?? Infinity) - of.elapsedMsOf(row),
  m: ({ job }) => job.demand?.memoryBytes ?? 0,
};

type SortKey = Column<of.JobField> & { sign: number };

/** Such as `P,t,-p`. */
function sortKeysOf(typed: string): SortKey[] {
  return splitList(typed).flatMap((key) =>
    letterColumns(FIELDS, `%${key.replace(/^[+-]/, '')}`).map((column) => ({
      ...column,
      sign: key.startsWith('-') ? -1 : 1,
    })),
  );
}

/** Without keys, what waits comes first. */
function orderOf(keys: SortKey[]): (a: JobRow, b: JobRow) => number {
  if (keys.length === 0) return (a, b) => Number(a.state !== 'PENDING') - Number(b.state !== 'PENDING');
  const { compare } = new Intl.Collator('en', { numeric: true });
  return (a, b) => {
    const order = keys.map(({ field, sign }) => {
      const value = AMOUNTS[field.letter ?? ''] ?? field.value;
      const [first, second] = [value(a), value(b)];
      return sign * (typeof first === 'number' ? first - Number(second) : compare(first, String(second)));
    });
    return order.find(Boolean) ?? 0;
  };
}

async function rowsOf(
  client: BerthClient,
  options: Options,
  ids: string[],
  columns: Column<of.JobField>[],
): Promise<JobRow[]> {
  const { owner, name, states, passes } = await filterOf(client, options);
  const showsEnded = states?.some((state) => !LIVE_STATES.includes(state));
  const letters = columns.map(({ field }) => field.letter ?? '');
  const details = new Set(
    letters.every((letter) => /[iAFKjuatT]/.test(letter)) && !options.has('nodelist')
      ? []
      : ['tasks' as const],
  );
  let rows: JobRow[];
  if (ids.length > 0) {
    const { targets, unknown } = await findTargets(client, ids);
    if (targets.length === 0) refuse(`Invalid job id specified: no job has the id ${unknown.join(', ')}`);
    rows = await rowsOfTargets(client, targets, showsEnded ? details : undefined);
  } else if (showsEnded)
    rows = await rowsSince(client, { owner, name, sinceMs: Date.now() - MIN_JOB_AGE_MS }, details);
  else rows = await queuedRows(client, { owner });
  if (options.has('partition') || letters.some((letter) => !letter || !IN_SUMMARY.includes(letter)))
    await addSpecs(
      client,
      rows.filter(({ job }) => !job.demand),
    );
  rows = rows.filter(passes);
  if (of.detailsFor(columns).has('spec')) await addSpecs(client, rows);
  return options.has('array') ? [...expanded(rows)] : rows;
}

export async function squeue(words: string[]): Promise<undefined> {
  const { given, rest } = SYNTAX.read(words);
  const { SQUEUE_FORMAT: format } = process.env;
  const defaults =
    format && !given.some(({ name }) => name === 'long')
      ? [{ name: 'format', value: format, origin: 'SQUEUE_FORMAT' }]
      : [];
  const options = new Options([...defaults, ...given]);
  if (rest.length > 0 && !options.has('jobs'))
    refuse(`${JSON.stringify(rest[0])} is not an option; name jobs with --jobs`);
  if (options.has('start'))
    options.refuse('start', 'is not supported: "berth why ID" estimates when a job starts');
  if (options.has('steps')) options.refuse('steps', 'is not supported: the cluster keeps no list of steps');
  const ids = [...(options.list('jobs') ?? []), ...rest.flatMap(splitList)];
  const columns = columnsOf(options);
  const keys = options.read('sort', sortKeysOf) ?? [];
  const everySeconds = options.read('iterate', positive);
  const client = clientFor(ids);
  for (;;) {
    const rows = await rowsOf(client, options, ids, [...columns, ...keys]);
    await printLines(formatColumns(columns, rows.sort(orderOf(keys)), options));
    if (!everySeconds) return;
    await printLines(['']);
    await sleep(everySeconds * 1000);
  }
}
