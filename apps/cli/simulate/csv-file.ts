import { createReadStream } from 'node:fs';
import { buffer } from 'node:stream/consumers';
import { CsvError, type Options, parse } from 'csv-parse/sync';
import { BerthError, didYouMean, formatBytes } from '#contracts';
import { CsvRow } from './csv-row.js';

const MAX_FILE_BYTES = 128 * 2 ** 20;
const MAX_ROW_BYTES = 2 ** 16;
/** The header may come after a title, within this many rows. */
const HEADER_ROWS = 50;
const DELIMITERS = [',', ';', '\t', '|'];
const DIALECT: Options = {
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
  readonly names: string[];
}

/** Reads each row below the header. Columns come in any order, and others are ignored. */
export async function readCsv<Column extends string, Item>(
  file: string,
  format: CsvFormat<Column>,
  read: (row: CsvRow<Column>) => Item,
): Promise<Item[]> {
  const bytes = await readBytes(file);
  const { delimiter, row: headerRow, names } = findHeader(file, bytes, format);
  const layout = { file, delimiter, positions: new Map(names.map((name, at) => [name, at])) };
  const width = names.findLastIndex(Boolean) + 1;
  // A row may stop before its empty last cell; one that stops sooner was cut off.
  const requiredWidth = Math.max(...format.required.map((column) => names.indexOf(column)));
  const items: Item[] = [];
  let row = 0;
  const onRecord = (cells: string[]): undefined => {
    const filled = cells.findLastIndex((cell) => cell.trim() !== '') + 1;
    if (++row <= headerRow || filled === 0) return;
    // Files joined end to end repeat their header.
    if (cells.every((cell, at) => columnName(cell) === (names[at] ?? ''))) return;
    if (filled > width) {
      const cause = `has ${filled} cells under a header of ${width}; quote a value that holds the separator`;
      throw invalid(`${file}, row ${row}: ${cause}`);
    }
    if (cells.length < requiredWidth) {
      throw invalid(`${file}, row ${row}: has ${cells.length} cells under a header of ${width}`);
    }
    if (items.length >= format.maxRows) throw invalid(`${file}: has more than ${format.maxRows} rows`);
    items.push(read(new CsvRow(layout, row, cells)));
  };
  try {
    parse(bytes, { ...DIALECT, delimiter, on_record: onRecord });
  } catch (error) {
    throw error instanceof CsvError ? invalid(`${file}, row ${row + 1}: ${error.message}`) : error;
  }
  return items;
}

async function readBytes(file: string): Promise<Buffer> {
  const bytes = await buffer(createReadStream(file, { end: MAX_FILE_BYTES })).catch((error: Error) => {
    throw invalid(`${file}: cannot be read: ${error.message}`);
  });
  if (bytes.length > MAX_FILE_BYTES) throw invalid(`${file}: is larger than ${formatBytes(MAX_FILE_BYTES)}`);
  return bytes;
}

/** The row and the delimiter that give the most of the required columns. */
function findHeader(file: string, bytes: Buffer, { required, optional = [] }: CsvFormat<string>): Header {
  const found = ({ names }: Header): number => required.filter((column) => names.includes(column)).length;
  const header = DELIMITERS.flatMap((delimiter) =>
    firstRows(bytes, delimiter).map((cells, at) => ({
      delimiter,
      row: at + 1,
      names: cells.map(columnName),
    })),
  ).sort((a, b) => found(b) - found(a))[0];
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

function firstRows(bytes: Buffer, delimiter: string): string[][] {
  const rows: string[][] = [];
  try {
    parse(bytes, { ...DIALECT, delimiter, to: HEADER_ROWS, on_record: (cells) => void rows.push(cells) });
  } catch (error) {
    // A wrong delimiter breaks quoting. With the right one, the full read reports the fault.
    if (!(error instanceof CsvError)) throw error;
  }
  return rows;
}

function columnName(cell: string): string {
  return cell
    .trim()
    .toLowerCase()
    .replace(/[\s-]+/g, '_');
}

function invalid(message: string): BerthError {
  return new BerthError('invalid', message);
}
