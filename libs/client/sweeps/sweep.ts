import {
  BerthError,
  checkPlain,
  columnName,
  columnsInCode,
  rowOf,
  variableOf,
  type JobInput,
} from '#contracts';
import { multiply, type Grid } from './grid.js';
import { RecordReader } from './records.js';
import { refusedAt, Table } from './table.js';

/** With both, each row is run with every combination. */
export interface Sweep {
  /** A task for each item: a single value, which is `{}`, or an object, whose keys are its columns. */
  each?: Iterable<unknown>;
  /** A task for each combination. */
  grid?: Grid;
}

type Template = Pick<JobInput, 'command' | 'shell' | 'env' | 'output' | 'parameters'>;

function rowsOf(each: Iterable<unknown>): Table {
  if (each instanceof Table) return each;
  if (typeof each !== 'object' || !(Symbol.iterator in Object(each)))
    throw new BerthError('invalid', 'expected a list of values, or of objects');
  const reader = new RecordReader();
  for (const item of each) reader.add(item, `item ${reader.table.rows + 1}`);
  return reader.table;
}

/** A key that only some objects have may be left unused. In a command, its absence would go unnoticed. */
function checkRows({ rows, gaps }: Table, { command, shell, env, output }: Template): void {
  if (rows === 0) throw new BerthError('invalid', 'has no rows, so there is nothing to run');
  const text = JSON.stringify([command, shell, env, output]);
  const named = new Set(text.match(/\{[^{}]+\}/g)?.map(columnName));
  const variables = new Set(text.match(/BERTH_PARAM\w+/g));
  for (const [column, place] of gaps)
    if (named.has(columnName(`{${column}}`)) || variables.has(variableOf(column)))
      throw new BerthError(
        'invalid',
        `${place}: has no ${JSON.stringify(column)}, which the job uses; give it a value, if only an empty one`,
      );
}

/** A worker would refuse such a row too, but only when its task's turn has come. */
function checkCode(table: Table, job: Template): void {
  const inCode = columnsInCode(job, rowOf(table.columns, []));
  let task = 0;
  for (const values of inCode.size > 0 ? table : [])
    refusedAt(`task ${task++}`, () => checkPlain(inCode, rowOf(table.columns, values)));
}

/** The rows of a job's tasks, or nothing if it is no sweep. Throws `invalid`. */
export function tableOf({ each, grid }: Sweep, job: Template = {}): Table | undefined {
  if (each === undefined && grid === undefined) return undefined;
  if (job.parameters) throw new BerthError('invalid', 'parameters: cannot be combined with each or grid');
  const rows = each === undefined ? undefined : refusedAt('each', () => rowsOf(each));
  if (rows) refusedAt('each', () => checkRows(rows, job));
  const table = grid === undefined ? rows : refusedAt('grid', () => multiply(rows, grid));
  if (table) checkCode(table, job);
  return table;
}
