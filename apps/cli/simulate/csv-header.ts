import { columnName, didYouMean, invalid } from '#contracts';
import { DELIMITERS, firstRows, type FirstRow } from '../csv-records.js';

export const MAX_ROW_BYTES = 2 ** 16;

export interface CsvFormat<Column extends string> {
  readonly required: readonly Column[];
  readonly optional?: readonly Column[];
  readonly maxRows: number;
}

interface Header extends FirstRow {
  readonly names: string[];
}

/** The row and the delimiter that give the most of the required columns. */
export function findHeader(
  file: string,
  bytes: Buffer,
  { required, optional = [] }: CsvFormat<string>,
): Header {
  const found = ({ names }: Header): number => required.filter((column) => names.includes(column)).length;
  const header = DELIMITERS.flatMap((delimiter) => firstRows(bytes, delimiter, MAX_ROW_BYTES))
    .map((row) => ({ ...row, names: row.cells.map(columnName) }))
    .sort((a, b) => found(b) - found(a))[0];
  if (!header || found(header) === 0) {
    throw invalid(`${file}: expected UTF-8 CSV with a header of ${required.join(', ')}; found no such row`);
  }
  const { names, row } = header;
  const known = [...required, ...optional];
  for (const column of known) {
    const where = `${file}, row ${row}, column ${column}`;
    if (names.indexOf(column) !== names.lastIndexOf(column)) throw invalid(`${where}: appears twice`);
    if (names.includes(column)) continue;
    const misspelled = names.find((name) => !known.includes(name) && didYouMean(name, [column]));
    if (misspelled) throw invalid(`${where}: is missing; is "${misspelled}" meant to be it?`);
    if (required.includes(column)) throw invalid(`${where}: is missing; expected ${required.join(', ')}`);
  }
  return header;
}
