// The history that the flags name, on the fleet that it had, and cut to their period.
import type { Demand, JobSpec } from '#contracts';
import { cutToPeriod, type History, type Period } from '#domain/whatif';
import { formatTime } from '../output/format.js';
import type { WhatifFlags } from './flags.js';
import { FleetEditor } from './fleet/fleet-editor.js';
import { describeFleet, formatCores, poolOf } from './fleet/nodes.js';
import { poolPartOf } from './fleet/pool.js';
import { withPrices } from './fleet/prices.js';
import { invalidAt } from './invalid-at.js';
import { labelOf, logFile, type LogFile } from './logs/lines.js';
import type { Log } from './logs/log.js';
import { readSacct } from './logs/sacct.js';
import { readSwf } from './logs/swf.js';
import { withProgress } from './progress.js';
import { FIRST_DATE_MS } from './report/remarks.js';

export interface LoadedHistory {
  history: History;
  /** For the reader. */
  source: string;
  /** The instant that the log counts its seconds from. */
  zeroMs: number;
}

const ONLY_FOR: [flag: string, field: keyof WhatifFlags, sources: ('swf' | 'sacct')[]][] = [
  ['--columns', 'columns', ['sacct']],
  ['--partition', 'partition', ['sacct']],
  ['--projects-from', 'projectsFrom', ['swf', 'sacct']],
  ['--nodes', 'nodes', ['swf', 'sacct']],
];

/** What can be told before anything is read. */
function checkSourceFlags(flags: WhatifFlags): void {
  for (const [flag, field, sources] of ONLY_FOR)
    if (flags[field] && sources.every((source) => flags[source] === undefined))
      throw invalidAt(flag, `applies only to ${sources.map((source) => `--${source}`).join(' and ')}`);
  for (const field of ['since', 'until'] as const)
    if (flags.swf === undefined && flags[field] && 'afterMs' in flags[field])
      throw invalidAt(`--${field}`, 'expected a time such as 2026-03-01 or "7d ago"');
}

async function swfLog(file: LogFile, { nodes, projectsFrom }: WhatifFlags): Promise<Log> {
  if (projectsFrom === 'account')
    throw invalidAt('--projects-from', 'an SWF log has no accounts; choose group or user');
  if (!nodes) return readSwf(file, { projectsFrom });
  const { cpuMillis, pricePerHour } = poolPartOf('--nodes', nodes);
  const log = await readSwf(file, { projectsFrom, poolCores: cpuMillis / 1000 });
  log.history.nodes = [poolOf(cpuMillis, pricePerHour)];
  return { ...log, aboutNodes: `The pool has ${formatCores(cpuMillis, 'processor')}, from --nodes.` };
}

async function sacctLog(
  file: LogFile,
  { nodes, columns, partition, projectsFrom }: WhatifFlags,
): Promise<Log> {
  const log = await readSacct(file, { columns, partitions: partition, projectsFrom });
  if (!nodes) return log;
  const editor = new FleetEditor(log.history, 'node');
  log.history.nodes = nodes.flatMap((typed) => editor.nodes('--nodes', typed));
  return { ...log, aboutNodes: `The fleet is ${describeFleet(log.history.nodes)}, from --nodes.` };
}

function periodOf({ since, until }: WhatifFlags, zeroMs: number): Period {
  const [sinceMs, untilMs] = [since, until].map(
    (edge) => edge && ('atMs' in edge ? edge.atMs : zeroMs + edge.afterMs),
  );
  if ((sinceMs ?? -Infinity) >= (untilMs ?? Infinity)) throw invalidAt('--since', 'must be before --until');
  return { sinceMs, untilMs };
}

async function loadLog(path: string, flags: WhatifFlags): Promise<LoadedHistory> {
  const source = labelOf(path);
  const read = flags.swf === undefined ? sacctLog : swfLog;
  const { history, zeroMs, aboutNodes } = await withProgress('reading', (advance) =>
    read(logFile(path, advance), flags),
  );
  if (history.nodes.length === 0) throw invalidAt(source, aboutNodes);
  history.notes.unshift(aboutNodes);
  if (!flags.since && !flags.until) return { history, source, zeroMs };

  const times = history.jobs.map(({ submitMs }) => submitMs).sort((a, b) => a - b);
  const hasDates = (times[0] ?? 0) >= FIRST_DATE_MS;
  if (!hasDates && [flags.since, flags.until].some((edge) => edge && 'atMs' in edge))
    throw invalidAt(source, 'has no dates; give the period from its start, as in --since 30d --until 60d');
  const period = periodOf(flags, zeroMs);
  const cut = cutToPeriod(history, period);
  if (cut.jobs.some(({ submitMs }) => submitMs >= (period.sinceMs ?? 0)))
    return { history: cut, source, zeroMs };
  const told = (atMs = 0): string => (hasDates ? formatTime(atMs) : `${Math.round(atMs / 1000)}s`);
  throw invalidAt(
    source,
    `has no job in that period; its jobs came from ${told(times[0])} to ${told(times.at(-1))}`,
  );
}

async function loadLedger(flags: WhatifFlags): Promise<LoadedHistory> {
  const source = flags.file === undefined ? "the cluster's ledger" : labelOf(flags.file);
  const { readLedgerHistory } = await import('./ledger-history.js');
  const history = await readLedgerHistory(flags.file, periodOf(flags, 0));
  if (history.jobs.length + (history.groups?.length ?? 0) === 0)
    throw invalidAt(source, `has no job ${flags.since || flags.until ? 'in that period' : 'to replay'}`);
  return { history, source, zeroMs: 0 };
}

function withAnyGpu(history: History): History {
  const freed = <Asked extends Demand>(demand: Asked): Asked =>
    demand.gpu ? { ...demand, gpu: { ...demand.gpu, models: undefined } } : demand;
  const specs = new Map<JobSpec, JobSpec>();
  for (const { spec } of history.jobs)
    if (!specs.has(spec)) specs.set(spec, { ...spec, demand: freed(spec.demand) });
  return {
    ...history,
    jobs: history.jobs.map((job) => ({ ...job, spec: specs.get(job.spec) ?? job.spec })),
    groups: history.groups?.map((group) => ({ ...group, bundles: group.bundles.map(freed) })),
    notes: [...history.notes, 'Every job takes GPUs of any model, and runs as long on each.'],
  };
}

export async function loadHistory(flags: WhatifFlags): Promise<LoadedHistory> {
  checkSourceFlags(flags);
  const path = flags.swf ?? flags.sacct;
  const loaded = await (path === undefined ? loadLedger(flags) : loadLog(path, flags));
  if (flags.price) loaded.history.nodes = withPrices(loaded.history.nodes, flags.price);
  return flags.anyGpu ? { ...loaded, history: withAnyGpu(loaded.history) } : loaded;
}
