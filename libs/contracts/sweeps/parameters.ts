/**
 * A sweep's parameters are a table with a row for each task index. It is stored beside the ledger as JSON Lines: the
 * names of the columns, and then each row, all as arrays of strings. A row may leave out the empty values at its end.
 */
import { z } from 'zod';
import { BerthError, invalid } from '../errors.js';
import { LIMITS } from '../limits.js';
import { sha256 } from '../names.js';

/** The column of a plain list. It has no name, so its placeholder is `{}`. */
export const LINE = '';

const MAX_NAME_LENGTH = 200;

/** One task's values, by column. */
export type Row = Record<string, string>;

/** What a job says of its table. */
export const parameters = z.strictObject({
  digest: sha256,
  rows: z.int().min(1).max(LIMITS.arraySize),
  columns: z.array(z.string().max(MAX_NAME_LENGTH)).min(1).max(LIMITS.columns),
});
export type StoredParameters = z.infer<typeof parameters>;

/** Names that differ only in case, or in spaces, hyphens and underscores, name one column. */
export function columnName(typed: string): string {
  return typed
    .normalize()
    .trim()
    .toLowerCase()
    .replace(/[\s-]+/g, '_');
}

/** The prefix keeps a column from setting `PATH`. A shell knows only ASCII names, so another letter gives its code. */
export function variableOf(column: string): string {
  if (column === LINE) return 'BERTH_PARAM';
  const words = column
    .normalize()
    .toUpperCase()
    .split(/[^\p{L}\p{M}\p{N}_]+/u);
  const codeOf = (letter: string): string => `U${letter.codePointAt(0)?.toString(16).toUpperCase()}`;
  return `BERTH_PARAM_${words.filter(Boolean).join('_').replace(/\W/gu, codeOf)}`;
}

/** Throws `invalid` unless each column has a placeholder and a variable of its own. */
export function checkColumns(columns: readonly string[]): void {
  if (columns.length > LIMITS.columns) throw invalid(`has more than ${LIMITS.columns} columns`);
  const byVariable = new Map<string, string>();
  for (const column of columns) {
    const shown = JSON.stringify(column.slice(0, MAX_NAME_LENGTH));
    if (column.length > MAX_NAME_LENGTH)
      throw invalid(`the name of the column ${shown} is longer than ${MAX_NAME_LENGTH} characters`);
    if (/[{}\p{Cc}\p{Surrogate}]/u.test(column) || column === '__proto__')
      throw invalid(`${shown} cannot be the name of a column`);
    const variable = variableOf(column);
    const other = byVariable.get(variable);
    if (other === column) throw invalid(`the column ${shown} is given twice`);
    if (other !== undefined)
      throw invalid(
        `the columns ${JSON.stringify(other)} and ${shown} would both be ${variable}; rename one`,
      );
    byVariable.set(variable, column);
  }
}

/** Throws `invalid` for a value that no process can be given. */
export function checkValues(values: readonly string[]): void {
  for (const value of values) {
    if (value.includes('\0')) throw new BerthError('invalid', 'a value contains a NUL character');
    if (/\p{Surrogate}/u.test(value)) throw new BerthError('invalid', 'a value is not valid Unicode');
  }
}

export function rowOf(columns: readonly string[], values: readonly string[]): Row {
  return Object.fromEntries(columns.map((column, at) => [column, values[at] ?? '']));
}
