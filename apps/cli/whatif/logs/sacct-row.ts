// The values of one row of `sacct`, in the spellings of Slurm's releases since 17.
import { MAX_BYTES, MAX_DURATION_MS, MAX_MILLIS } from '#contracts';
import { readTime } from '../../time-flags.js';
import type { Cells, Column } from './sacct-layout.js';

/** By all of a job's nodes together. */
export interface Allocation {
  nodes: number;
  cores: number;
  memoryBytes: number;
  gpus: number;
  /** Of the GPUs that it got, if the dump says. */
  gotModel: string | undefined;
  /** Those that it may run on. Absent, any will do. */
  models: string[] | undefined;
}

/** Its message is the reason to leave the row out. */
export class UnreadableCell extends Error {}

const NO_TIME = /^(unknown|none|n\/a|0|)$/i;
const NO_DURATION = /^(partition_limit|unlimited|invalid|unknown|none|)$/i;
const CLOCK = /^(?:(\d+)-)?(?:(\d+):)?(\d+):(\d+(?:\.\d+)?)$/;
const AMOUNT = /^(\d+(?:\.\d+)?)([KMGTP]?)$/i;
const MIB = 2 ** 20;

function unreadable(column: Column, expected: string): never {
  throw new UnreadableCell(`${column} is not ${expected}`);
}

export function timeIn(cell: Cells, column: Column): number | undefined {
  const text = cell(column) ?? '';
  if (NO_TIME.test(text)) return undefined;
  const atMs = /^\d{9,10}(\.0+)?$/.test(text) ? Number(text) * 1000 : readTime(text);
  return atMs !== undefined && atMs > 0
    ? atMs
    : unreadable(column, 'a time such as 2026-03-01T14:30:00, or seconds since 1970');
}

/** `rawUnitMs` is what a bare number counts. */
function durationIn(cell: Cells, column: Column, rawUnitMs = NaN): number | undefined {
  const text = cell(column) ?? '';
  if (NO_DURATION.test(text)) return undefined;
  const [, days = 0, hours = 0, minutes, seconds] = CLOCK.exec(text) ?? [];
  const amountMs = /^\d+(\.0+)?$/.test(text)
    ? Number(text) * rawUnitMs
    : (((Number(days) * 24 + Number(hours)) * 60 + Number(minutes)) * 60 + Number(seconds)) * 1000;
  return Number.isNaN(amountMs)
    ? unreadable(column, 'a duration such as 1-12:00:00')
    : Math.min(Math.round(amountMs), MAX_DURATION_MS);
}

export const elapsedIn = (cell: Cells): number | undefined =>
  durationIn(cell, 'ElapsedRaw', 1000) ?? durationIn(cell, 'Elapsed', 1000);
export const suspendedIn = (cell: Cells): number => durationIn(cell, 'Suspended', 1000) ?? 0;

export function timeoutIn(cell: Cells): number | undefined {
  const limitMs = durationIn(cell, 'TimelimitRaw', 60_000) ?? durationIn(cell, 'Timelimit');
  return limitMs === 0 || limitMs === MAX_DURATION_MS ? undefined : limitMs;
}

/** Slurm's K is 1024, for counts too. */
function amountOf(text: string | undefined, column: Column, bareUnit = 1): number {
  if (!text) return 0;
  const [, number, unit] = AMOUNT.exec(text) ?? unreadable(column, 'an amount such as 16 or 62.50G');
  return Math.round(Number(number) * (unit ? 1024 ** ('KMGTP'.indexOf(unit.toUpperCase()) + 1) : bareUnit));
}

interface Tres {
  nodes: number;
  cores: number;
  memoryBytes: number;
  gpus: number;
  models: string[];
}

/** `gres/gpu` counts the GPUs of every `gres/gpu:MODEL` again. */
function tresIn(cell: Cells, column: Column): Tres {
  const tres: Tres = { nodes: 0, cores: 0, memoryBytes: 0, gpus: 0, models: [] };
  let typedGpus = 0;
  for (const pair of cell(column) ? (cell(column)?.split(',') ?? []) : []) {
    const [name = '', value] = pair.trim().split('=');
    if (!value) unreadable(column, 'a list such as cpu=4,mem=16G');
    if (name === 'node') tres.nodes = amountOf(value, column);
    else if (name === 'cpu') tres.cores = amountOf(value, column);
    else if (name === 'mem') tres.memoryBytes = amountOf(value, column, MIB);
    else if (name === 'gres/gpu') tres.gpus = amountOf(value, column);
    else if (name.startsWith('gres/gpu:') && amountOf(value, column) > 0) {
      typedGpus += amountOf(value, column);
      tres.models.push(name.slice('gres/gpu:'.length));
    }
  }
  return { ...tres, gpus: Math.max(tres.gpus, typedGpus) };
}

/** Before Slurm 21.08 it ends in `n` for each node or `c` for each core. Since then it is the job's total. */
function requestedBytes(cell: Cells, nodes: number, cores: number): number {
  const [, amount, per] = /^(.*?)([nc?]?)$/s.exec(cell('ReqMem') ?? '') ?? [];
  return amountOf(amount, 'ReqMem', MIB) * (per === 'n' ? nodes : per === 'c' ? cores : 1);
}

/** What it got, and for what the dump does not say of that, what it asked for. */
export function allocationIn(cell: Cells): Allocation {
  const got = tresIn(cell, 'AllocTRES');
  const asked = tresIn(cell, 'ReqTRES');
  const first = (...columns: Column[]): number =>
    columns.reduce((amount, column) => amount || amountOf(cell(column), column), 0);
  const nodes = got.nodes || first('AllocNodes', 'NNodes') || asked.nodes || first('ReqNodes');
  const cores = got.cores || first('AllocCPUS', 'NCPUS') || asked.cores || first('ReqCPUS');
  const memoryBytes = got.memoryBytes || requestedBytes(cell, nodes || 1, cores) || asked.memoryBytes;
  // Before Slurm 20.11, and for each node.
  const [gres, gresModel, gresCount = '1'] =
    /(?:^|[,:])gpu(?::(?!\d+(?:,|$))([^:,]+))?(?::(\d+))?(?:,|$)/.exec(cell('ReqGRES') ?? '') ?? [];
  const gpus = got.gpus || asked.gpus || (gres ? Number(gresCount) * (nodes || 1) : 0);
  // Without the request, the model that it got is the only one known to suit it.
  const models = gresModel ? [gresModel] : asked.gpus > 0 || gres ? asked.models : got.models;
  if (cores * 1000 > MAX_MILLIS || memoryBytes > MAX_BYTES) throw new UnreadableCell('an impossible size');
  return {
    nodes,
    cores,
    memoryBytes,
    gpus,
    gotModel: got.models[0] ?? models[0],
    models: models.length > 0 ? models : undefined,
  };
}
