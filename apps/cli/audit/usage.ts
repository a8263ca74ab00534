import { stringify } from 'csv-stringify/sync';
import { USAGE_KEYS, UsageMeter, usageQuery } from '#client';
import type { UsageQuery, UsageRow, UsageTotals } from '#client';
import { BerthError } from '#contracts';
import { connect } from '../connect.js';
import { checkFlags, choice } from '../flags.js';
import { printJsonArray, printListing } from '../output/listing.js';
import { write } from '../output/print.js';
import { ProgressBar } from '../output/progress-bar.js';
import type { Columns } from '../output/table.js';

export interface UsageFlags {
  by?: string[];
  from?: number;
  to?: number;
  project?: string;
  owner?: string;
  mine?: boolean;
  file?: string;
  csv?: boolean;
  json?: boolean;
}

type Field = keyof UsageTotals;

const HEADINGS: Record<Field, string> = {
  attempts: 'ATTEMPTS',
  cpuHours: 'CPU-HOURS',
  usedCpuHours: 'USED CPU-HOURS',
  usedCpuPercent: 'USED %',
  memoryGibHours: 'GIB-HOURS',
  gpuHours: 'GPU-HOURS',
  reservedCpuHours: 'RESERVED CPU-HOURS',
  reservedGpuHours: 'RESERVED GPU-HOURS',
};
const FIELDS = Object.keys(HEADINGS) as Field[];
const MEASURED: Field[] = ['usedCpuHours', 'usedCpuPercent'];

function queryOf({ by: typed = ['project'], from, to, project, owner }: UsageFlags): UsageQuery {
  if ((from ?? 0) >= (to ?? Infinity)) throw new BerthError('invalid', '--from: must be before --to');
  const by = typed.map((key) => choice('--by', key, USAGE_KEYS));
  // No event is older than 1970.
  const query = { by, fromMs: from && Math.max(0, from), toMs: to, project, owner };
  checkFlags(usageQuery, query, { fromMs: '--from', toMs: '--to' });
  return query;
}

async function readFile(file: string, query: UsageQuery): Promise<UsageRow[]> {
  const { replayLedger, sourceOf } = await import('./replay.js');
  const meter = new UsageMeter(query);
  let lastTime = '';
  await replayLedger(await sourceOf({ file }), (event) => {
    meter.see(event);
    lastTime = event.time;
  });
  return meter.finish(Date.parse(lastTime));
}

async function readCluster(query: UsageQuery, { mine }: UsageFlags, isAudit: boolean): Promise<UsageRow[]> {
  const client = await connect();
  const { actor, role } = await client.query('whoami', {});
  // Whoever bills from an audit must not take some projects for all.
  if (isAudit && role !== 'administrator')
    throw new BerthError(
      'forbidden',
      'an audit reads the whole ledger, which needs the role administrator; "berth usage" totals your own projects',
    );
  const bar = new ProgressBar('reading');
  const onProgress = (share: number): void => bar.advance(share);
  return client.usage(mine ? { ...query, owner: actor } : query, { onProgress }).finally(() => bar.stop());
}

function printRows(rows: UsageRow[], { by }: UsageQuery, fields: Field[], flags: UsageFlags): Promise<void> {
  const format = (row: UsageRow, field: Field, decimals: number): string | undefined =>
    row[field]?.toFixed(field === 'attempts' ? 0 : decimals);
  if (flags.csv) {
    const records = rows.map((row) => [
      ...by.map((key) => row[key]),
      ...fields.map((field) => format(row, field, 6)),
    ]);
    return write(process.stdout, stringify([[...by, ...fields], ...records], { escape_formulas: true }));
  }
  if (flags.json)
    return printJsonArray(
      rows.map((row) => Object.fromEntries([...by, ...fields].map((name) => [name, row[name]]))),
    );
  const columns: Columns<UsageRow> = {};
  for (const key of by) columns[key.toUpperCase()] = (row) => row[key] ?? '-';
  for (const field of fields)
    columns[HEADINGS[field]] = (row) => format(row, field, field === 'usedCpuPercent' ? 0 : 3) ?? '-';
  return printListing(rows, { columns, whenEmpty: 'nothing was held in that period' });
}

/** `berth usage`, and `berth audit usage`, which for one key prints only what was held: scripts read its columns. */
export async function usage(flags: UsageFlags, { isAudit }: { isAudit: boolean }): Promise<void> {
  const query = queryOf(flags);
  const rows = await (flags.file === undefined
    ? readCluster(query, flags, isAudit)
    : readFile(flags.file, query));
  const isHeldOnly = isAudit && query.by.length === 1;
  await printRows(
    rows,
    query,
    isHeldOnly ? FIELDS.filter((field) => !MEASURED.includes(field)) : FIELDS,
    flags,
  );
}
