// Makes a sweep's table from the flags of `berth run`, or from the fields of a job in a file.
import { dirname, resolve } from 'node:path';
import { tableOf, type Grid, type Sweep, type Table } from '#client';
import { BerthError, invalid, type JobInput } from '#contracts';
import { splitPair } from '../flags.js';
import { note } from '../output/print.js';
import { readRows } from './read-rows.js';
import type { SweepFlags } from './sweep-flags.js';
import { usesOf } from './uses.js';

type Template = Pick<JobInput, 'command' | 'shell' | 'env' | 'output' | 'parameters'>;

interface Source {
  file?: { path: string; label: string; format?: string };
  /** Written in place of a file. */
  list?: Sweep['each'];
  grid?: Grid;
  /** How the user spells the field `grid`. */
  gridField: string;
}

async function load({ file, list, grid, gridField }: Source, job: Template): Promise<Table | undefined> {
  const { command, shell, env, output } = job;
  const ownOutput = typeof output === 'string' && output.replace(/\{(job|task|attempt|node|stream)\}/g, '');
  const uses = usesOf([command, shell, Object.values(env ?? {}), ownOutput], Object.keys(grid ?? {}));
  const each = file ? await readRows(file, uses, note) : list;
  try {
    return tableOf({ each, grid }, job);
  } catch (error) {
    if (!(error instanceof BerthError)) throw error;
    throw invalid(error.message.replace(/^grid/, gridField).replace(/^each/, () => file?.label ?? 'each'));
  }
}

function gridOf(typed: string[], [program = '']: string[] = []): Grid {
  const axes = typed.map((pair) => splitPair('--grid', pair));
  const names = axes.map(([name]) => name);
  const twice = names.find((name, at) => names.indexOf(name) < at);
  if (twice) throw invalid(`--grid: ${twice} is given twice; join its values with commas`);
  // What a shell makes of `--grid seed={1..3}`, or of a space in the list.
  if (/^[\w-]+=/.test(program))
    throw invalid(
      `"${program}" is no program; give each --grid one name and its values, as in --grid seed=1..3`,
    );
  return Object.fromEntries(axes);
}

export function sweepOfFlags(
  { each, eachFormat, grid }: SweepFlags,
  job: Template,
): Promise<Table | undefined> {
  const label = each === '-' ? 'standard input' : (each ?? '');
  const file = each === undefined ? undefined : { path: each, label, format: eachFormat };
  return load({ file, grid: grid && gridOf(grid, job.command), gridField: '--grid' }, job);
}

/** YAML reads `{lr}` and `{}` without quotes as maps. */
function asTyped(value: unknown): unknown {
  if (typeof value !== 'object' || value === null || Array.isArray(value)) return value;
  const [[key, inner] = ['', null], ...others] = Object.entries(value);
  return inner === null && others.length === 0 ? `{${key}}` : value;
}

/** Takes the fields of a sweep out of a job of the file at `path`. */
export async function sweepOfFields(job: Record<string, unknown>, path: string): Promise<Table | undefined> {
  const { each, eachFormat, grid, command, env } = job;
  if ((each ?? eachFormat ?? grid) === undefined) return undefined;
  delete job.each;
  delete job.eachFormat;
  delete job.grid;
  if (Array.isArray(command)) job.command = command.map(asTyped);
  if (typeof env === 'object' && env && !Array.isArray(env))
    job.env = Object.fromEntries(Object.entries(env).map(([name, value]) => [name, asTyped(value)]));
  if (grid !== undefined && (typeof grid !== 'object' || Array.isArray(grid)))
    throw invalid('grid: expected names with their values, as in {lr: [0.1, 0.01], seed: 1..3}');
  if (eachFormat !== undefined && (typeof each !== 'string' || typeof eachFormat !== 'string'))
    throw invalid('eachFormat: is lines, csv or json, and applies only when "each" names a file');
  const source =
    typeof each === 'string'
      ? { file: { path: resolve(dirname(path), each), label: each, format: eachFormat } }
      : { list: each as Sweep['each'] };
  try {
    return await load({ ...source, grid: grid as Grid | undefined, gridField: 'grid' }, job);
  } catch (error) {
    if (!(error instanceof BerthError)) throw error;
    throw invalid(
      error.message.replace(/--each-format(?= |(:))/g, (_, colon) => (colon ? 'eachFormat' : 'eachFormat:')),
    );
  }
}
