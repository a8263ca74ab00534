import { stringify } from 'csv-stringify/sync';
import { BerthError } from '#contracts';
import { timeOf } from '#domain/cluster';
import { UsageMeter, type Usage } from '#domain/replay';
import { choice } from '../flags.js';
import { printListing } from '../output/listing.js';
import { write } from '../output/print.js';
import { replayLedger, sourceOf, type SourceFlags } from './replay.js';

const HEADINGS: Record<keyof Usage, string> = {
  attempts: 'ATTEMPTS',
  cpuHours: 'CPU-HOURS',
  memoryGibHours: 'GIB-HOURS',
  gpuHours: 'GPU-HOURS',
  reservedCpuHours: 'RESERVED CPU-HOURS',
  reservedGpuHours: 'RESERVED GPU-HOURS',
};
const FIELDS = Object.keys(HEADINGS) as (keyof Usage)[];

export async function usage(
  flags: SourceFlags & { from?: number; to?: number; by: string; csv?: boolean },
): Promise<void> {
  const { from: fromMs = 0, to: toMs = Infinity } = flags;
  if (fromMs >= toMs) throw new BerthError('invalid', '--from: must be before --to');
  const by = choice('--by', flags.by, ['project', 'owner', 'node']);
  const source = await sourceOf(flags);
  const meter = new UsageMeter(by, { fromMs, toMs });
  let lastMs = 0;
  await replayLedger(source, (event) => {
    meter.see(event);
    lastMs = timeOf(event);
  });
  const rows = meter.finish(source.live ? Date.now() : lastMs);

  if (flags.csv) {
    const records = rows.map(([name, totals]) => [
      name,
      ...FIELDS.map((field) => totals[field].toFixed(field === 'attempts' ? 0 : 6)),
    ]);
    return write(process.stdout, stringify([[by, ...FIELDS], ...records], { escape_formulas: true }));
  }
  const columns = Object.fromEntries([
    [by.toUpperCase(), (row: Record<string, unknown>) => String(row[by])],
    ...FIELDS.map((field) => [
      HEADINGS[field],
      (row: Usage) => row[field].toFixed(field === 'attempts' ? 0 : 3),
    ]),
  ]);
  await printListing(
    rows.map(([name, totals]) => ({ [by]: name, ...totals })),
    { json: flags.json, columns, whenEmpty: 'nothing was held in that period' },
  );
}
