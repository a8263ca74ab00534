/**
 * Nobody says beforehand what a sweep's columns are, but its command names some. The row and the separator that give
 * the most of those are the header. If it names none, the header is the first row that has several cells.
 */
import { BerthError, LIMITS, variableOf } from '#contracts';
import { DELIMITERS, filledWidth, firstRows, type FirstRow } from '../csv-records.js';
import type { Uses } from './uses.js';

/** For a file of one column, whose values may hold any separator. */
const NO_DELIMITER = '\0';
const DECLARED = /^"?sep=(.)/i;
/** A number, a path, a file's name or an address. */
const VALUE = /^[-+]?[.,]?\d[\d.,e+-]*$|^\S*\/\S*$|\.[a-z]\w{0,4}$/i;

export interface Header extends FirstRow {
  /** The command names one of its columns. */
  readonly isNamed: boolean;
  /** A row below it has as many cells, and that is more than one. */
  readonly headsTable: boolean;
}

const filledCells = ({ cells }: FirstRow): string[] => cells.map((cell) => cell.trim()).filter(Boolean);

export const holdsValues = (row: FirstRow): boolean => filledCells(row).some((cell) => VALUE.test(cell));

function best<T>(items: T[], scoreOf: (item: T) => number[]): T | undefined {
  const scored = items.map((item) => ({ item, score: scoreOf(item) }));
  const compare = (a: number[], b: number[]): number => a.map((x, at) => (b[at] ?? 0) - x).find(Boolean) ?? 0;
  return scored.sort((a, b) => compare(a.score, b.score))[0]?.item;
}

/** Nothing if the file has no cell that is not empty. */
export function findHeader(csv: Buffer, uses: Uses): Header | undefined {
  const declared = DECLARED.exec(csv.toString('utf8', 0, 16))?.[1];
  const readings = (declared ? [declared] : DELIMITERS).map((delimiter) =>
    firstRows(csv, delimiter, LIMITS.rowBytes)
      .slice(declared ? 1 : 0)
      .filter((row) => row.cells.some((cell) => /[^\s,;|]/.test(cell))),
  );
  const alike = (header: FirstRow): number =>
    header.cells.length < 2
      ? 0
      : readings
          .flat()
          .filter(({ delimiter, row }) => delimiter === header.delimiter && row > header.row)
          .filter(
            ({ cells }) =>
              cells.length >= filledWidth(header.cells) && filledWidth(cells) <= header.cells.length,
          ).length;
  const named = (row: FirstRow): number =>
    filledCells(row).filter((cell) => uses.variables.has(variableOf(cell))).length;

  const candidates = readings.flatMap((rows) => {
    const matching = rows.filter((row) => named(row) > 0);
    const table = rows.find((row) => filledCells(row).length > 1 && !row.cells[0]?.startsWith('#'));
    // `{}` is for one column, in which a later row with a comma is a value.
    return [...matching, (uses.hasLine ? undefined : table) ?? rows[0] ?? []].flat();
  });
  const header = best(candidates, (row) => [
    named(row),
    Math.sign(alike(row)),
    filledCells(row).length > 1 ? 1 : 0,
    -row.row,
    alike(row),
    row.cells.length,
  ]);
  if (!header) return undefined;
  const delimiter = header.cells.length > 1 ? header.delimiter : NO_DELIMITER;
  const headsTable = filledCells(header).length > 1 && alike(header) > 0;
  return { ...header, delimiter, isNamed: named(header) > 0, headsTable };
}

/** Refuses a header that the command does not vouch for, and that may be a row of values. */
export function checkHeader(header: Header): void {
  const shown = JSON.stringify(filledCells(header).join(', ').slice(0, 60));
  if (!header.isNamed && holdsValues(header))
    throw new BerthError(
      'invalid',
      `line ${header.line}: ${shown} looks like values; add a first line that names the columns, or take each line as it is with --each-format lines`,
    );
}
