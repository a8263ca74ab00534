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

/** The rows of one reading that may be its header, each with figures of merit, the weightiest first. */
function candidatesIn(rows: FirstRow[], uses: Uses): { header: Header; merits: number[] }[] {
  const namedIn = (row: FirstRow): number =>
    filledCells(row).filter((cell) => uses.variables.has(variableOf(cell))).length;
  const isWide = (row: FirstRow): boolean => filledCells(row).length > 1;
  // `{}` is for one column, in which a later row with a comma is a value.
  const firstWide = uses.hasLine
    ? undefined
    : rows.find((row) => isWide(row) && !row.cells[0]?.startsWith('#'));
  return rows
    .filter((row) => row === (firstWide ?? rows[0]) || namedIn(row) > 0)
    .map((candidate) => {
      const { cells, row } = candidate;
      const fits = (other: string[]): boolean =>
        cells.length > 1 && other.length >= filledWidth(cells) && filledWidth(other) <= cells.length;
      const alike = rows.filter((other) => other.row > row && fits(other.cells)).length;
      const named = namedIn(candidate);
      return {
        header: {
          ...candidate,
          delimiter: cells.length > 1 ? candidate.delimiter : NO_DELIMITER,
          isNamed: named > 0,
          headsTable: isWide(candidate) && alike > 0,
        },
        merits: [named, Math.sign(alike), Number(isWide(candidate)), -row, alike, cells.length],
      };
    });
}

/** Nothing if no row can be read that is not empty. */
export function findHeader(csv: Buffer, uses: Uses): Header | undefined {
  const declared = DECLARED.exec(csv.toString('utf8', 0, 16))?.[1];
  const candidates = (declared ? [declared] : DELIMITERS).flatMap((delimiter) => {
    const rows = firstRows(csv, delimiter, 2 * LIMITS.rowBytes).slice(declared ? 1 : 0);
    return candidatesIn(
      rows.filter(({ cells }) => cells.some((cell) => /[^\s,;|]/.test(cell))),
      uses,
    );
  });
  candidates.sort((a, b) => a.merits.map((merit, at) => (b.merits[at] ?? 0) - merit).find(Boolean) ?? 0);
  return candidates[0]?.header;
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
