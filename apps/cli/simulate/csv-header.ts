import { CsvError, type Info, type Options, parse } from 'csv-parse/sync';
import { didYouMean } from '#contracts';
import { invalid } from './csv-row.js';

export const MAX_ROW_BYTES = 2 ** 16;
/** The header may come after a title, within this many rows. */
const HEADER_ROWS = 50;
const DELIMITERS = [',', ';', '\t', '|'];
export const DIALECT: Options = {
  bom: true,
  record_delimiter: ['\r\n', '\n', '\r'],
  relax_column_count: true,
  relax_quotes: true,
  ltrim: true,
  max_record_size: MAX_ROW_BYTES,
};

export interface CsvFormat<Column extends string> {
  readonly required: readonly Column[];
  readonly optional?: readonly Column[];
  readonly maxRows: number;
}

interface Header {
  readonly delimiter: string;
  readonly row: number;
  /** Where it starts; a title may have line breaks within quotes. */
  readonly line: number;
  readonly names: string[];
}

/** The row and the delimiter that give the most of the required columns. */
export function findHeader(
  file: string,
  bytes: Buffer,
  { required, optional = [] }: CsvFormat<string>,
): Header {
  const found = ({ names }: Header): number => required.filter((column) => names.includes(column)).length;
  const header = DELIMITERS.flatMap((delimiter) => firstRows(bytes, delimiter)).sort(
    (a, b) => found(b) - found(a),
  )[0];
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

function firstRows(bytes: Buffer, delimiter: string): Header[] {
  const rows: Header[] = [];
  let line = 1;
  const onRecord = (cells: string[], { lines }: Info): undefined => {
    rows.push({ delimiter, row: rows.length + 1, line, names: cells.map(columnName) });
    line = lines + 1;
  };
  try {
    parse(bytes, { ...DIALECT, delimiter, to: HEADER_ROWS, on_record: onRecord });
  } catch (error) {
    // A wrong delimiter breaks quoting. With the right one, the full read reports the fault.
    if (!(error instanceof CsvError)) throw error;
  }
  return rows;
}

export function columnName(cell: string): string {
  return cell
    .trim()
    .toLowerCase()
    .replace(/[\s-]+/g, '_');
}
