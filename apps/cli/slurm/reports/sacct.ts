import type { BerthClient } from '#client';
import { clientFor, findTargets } from '../job-ids.js';
import { printLines, refuse } from '../messages.js';
import { Options, Syntax } from '../options/getopt.js';
import { instantMs, oneOf } from '../options/values.js';
import { CLUSTER_NAME } from '../partitions.js';
import * as of from './job-fields.js';
import { filterOf } from './job-filter.js';
import { addSpecs, expanded, idOf, rowsOfTargets, rowsSince, type Detail, type JobRow } from './job-rows.js';
import { formatListing, listedColumns } from './table.js';
import { formatMoment, formatSize, formatSpan } from './units.js';

// prettier-ignore
const SYNTAX = new Syntax('sacct [OPTIONS]', [
  'accounts|A=', 'allclusters|L', 'allocations|X', 'allusers|a', 'brief|b', 'clusters|M=', 'delimiter=', 'endtime|E=',
  'fields=', 'format|o=', 'helpformat|e', 'jobs|j=', 'local', 'name=', 'noconvert', 'nodelist|N=', 'noheader|n', 'parsable|p',
  'parsable2|P', 'partition|r=', 'starttime|S=', 'state|s=', 'uid=', 'units=', 'user|u=',
]);
const FORMATS = {
  plain: 'JobID,JobName,Partition,Account,AllocCPUS,State,ExitCode',
  brief: 'JobID,State,ExitCode',
};

const variable = (name: string, of_: string): of.JobField => ({
  name,
  needs: 'spec',
  value: (row) => of.variableOf(row, of_),
});
const seconds = (spanMs: number): number => Math.floor(spanMs / 1000);

function totalCpuOf({ tasks = [] }: JobRow): string {
  const cpuMs = tasks.reduce((sum, task) => sum + (task.cpuMs ?? 0), 0);
  const isShort = cpuMs > 0 && cpuMs < 3_600_000;
  return isShort
    ? `${formatSpan(cpuMs).slice(3)}.${String(cpuMs % 1000).padStart(3, '0')}`
    : formatSpan(cpuMs);
}

function peakOf({ tasks = [] }: JobRow, unit = 'K'): string {
  const peakBytes = tasks.reduce((most, task) => Math.max(most, task.peakMemoryBytes ?? 0), 0);
  return peakBytes > 0 ? formatSize(Math.ceil(peakBytes / 1024) * 1024, unit) : '';
}

// prettier-ignore
const fieldsIn = (unit?: string): of.JobField[] => [
  { name: 'JobID', width: -12, value: idOf },
  // Tools look an array's task up in this column by its other id.
  { name: 'JobIDRaw', width: -12, value: idOf },
  { name: 'JobName', value: of.nameOf },
  { name: 'User', width: 9, value: ({ job }) => job.owner },
  { name: 'Account', value: ({ job }) => job.project },
  { name: 'Cluster', value: () => CLUSTER_NAME },
  { name: 'State', value: ({ state }) => state },
  { name: 'Reason', width: 22, value: ({ reason }) => reason },
  { name: 'ExitCode', width: 8, needs: 'tasks', value: of.exitCodeOf },
  { name: 'DerivedExitCode', width: 15, needs: 'tasks', value: of.exitCodeOf },
  { name: 'Submit', width: 19, value: ({ job }) => formatMoment(job.submittedAtMs) },
  { name: 'Start', width: 19, needs: 'tasks', value: ({ startedAtMs }) => formatMoment(startedAtMs) },
  { name: 'End', width: 19, needs: 'tasks', value: ({ endedAtMs }) => formatMoment(endedAtMs) },
  { name: 'Elapsed', needs: 'tasks', value: (row) => formatSpan(of.elapsedMsOf(row)) },
  { name: 'ElapsedRaw', needs: 'tasks', value: (row) => seconds(of.elapsedMsOf(row)) },
  { name: 'NodeList', width: 15, needs: 'tasks', value: (row) => of.nodeListOf(row) || 'None assigned' },
  { name: 'TotalCPU', needs: 'tasks', value: totalCpuOf },
  { name: 'MaxRSS', needs: 'tasks', value: (row) => peakOf(row, unit) },
  { name: 'CPUTime', needs: 'spec', value: (row) => formatSpan(of.cpusOf(row) * 1000 * seconds(of.elapsedMsOf(row))) },
  { name: 'CPUTimeRAW', needs: 'spec', value: (row) => of.cpusOf(row) * seconds(of.elapsedMsOf(row)) },
  ...['NNodes', 'AllocNodes', 'ReqNodes'].map((name) => ({ name, width: 8, value: ({ nodeCount }: JobRow) => nodeCount })),
  ...['NCPUS', 'AllocCPUS', 'ReqCPUS'].map((name) => ({ name, needs: 'spec' as const, value: of.cpusOf })),
  ...['AllocTRES', 'ReqTRES'].map((name) => ({ name, needs: 'spec' as const, value: of.tresOf })),
  { name: 'ReqMem', needs: 'spec', value: ({ job, nodeCount }) => formatSize((job.demand?.memoryBytes ?? 0) * nodeCount, unit) },
  { name: 'Partition', needs: 'spec', value: of.partitionOf },
  { name: 'Priority', needs: 'spec', value: ({ job }) => job.priority ?? 0 },
  { name: 'Timelimit', needs: 'spec', value: (row) => of.timeLimitOf(row) },
  { name: 'TimelimitRaw', needs: 'spec', value: ({ job }) => (job.timeoutMs ? Math.ceil(job.timeoutMs / 60_000) : 'UNLIMITED') },
  { name: 'WorkDir', width: 20, needs: 'spec', value: of.folderOf },
  variable('Comment', 'SLURM_JOB_COMMENT'),
  variable('Constraints', 'SLURM_JOB_CONSTRAINTS'),
  variable('NTasks', 'SLURM_NTASKS'),
  variable('QOS', 'SLURM_JOB_QOS'),
  variable('Reservation', 'SLURM_JOB_RESERVATION'),
  variable('WCKey', 'SLURM_WCKEY'),
];

async function rowsOf(client: BerthClient, options: Options, details: Set<Detail>): Promise<JobRow[]> {
  const ids = options.list('jobs');
  const { owner, name, passes } = await filterOf(client, options, !ids && !options.has('allusers'));
  const sinceMs = options.read('starttime', instantMs) ?? (ids ? 0 : instantMs('today'));
  // The cluster's clock may be ahead of ours.
  const untilMs =
    options.read('endtime', (typed) => (/^now$/i.test(typed) ? Infinity : instantMs(typed))) ?? Infinity;
  if (details.has('spec') || options.has('nodelist')) details.add('tasks');
  const found = ids
    ? await rowsOfTargets(client, (await findTargets(client, ids)).targets, details)
    : await rowsSince(client, { owner, name, sinceMs }, details);
  const rows = found.filter(
    ({ job, endedAtMs = Infinity }) => endedAtMs >= sinceMs && job.submittedAtMs <= untilMs,
  );
  // Accounting knows no COMPLETING.
  for (const row of rows) if (row.state === 'COMPLETING') row.state = 'RUNNING';
  if (options.has('partition')) await addSpecs(client, rows);
  const chosen = rows.filter(passes);
  if (details.has('spec') && !options.has('partition')) await addSpecs(client, chosen);
  return chosen;
}

export async function sacct(words: string[]): Promise<undefined> {
  const { given, rest } = SYNTAX.read(words);
  const options = new Options(given.map((it) => (it.name === 'fields' ? { ...it, name: 'format' } : it)));
  if (rest.length > 0)
    refuse(`${JSON.stringify(rest[0])} is not an option; name jobs with --jobs, joined by commas`);
  const fields = fieldsIn(options.read('units', oneOf('k', 'm', 'g', 't', 'p')));
  if (options.has('helpformat')) return void (await printLines(fields.map(({ name }) => name).sort()));
  const fallback = options.has('brief') ? FORMATS.brief : process.env.SACCT_FORMAT || FORMATS.plain;
  const columns = listedColumns(fields, options.list('format') ?? fallback.split(','));
  const rows = await rowsOf(clientFor(options.list('jobs')), options, of.detailsFor(columns));
  const isRaw = columns.some(({ field }) => field.name === 'JobIDRaw');
  await printLines(formatListing(columns, isRaw ? [...expanded(rows)] : rows, options));
}
