// CSV as spreadsheets and people write it: any of several separators, a title above the header, and ragged rows.
import { CsvError, type Info, type Options, parse } from 'csv-parse/sync';

export { CsvError };

export const DELIMITERS = [',', ';', '\t', '|'];
/** The header may come after a title, within this many rows. */
const HEADER_ROWS = 50;
const DIALECT: Options = {
  bom: true,
  record_delimiter: ['\r\n', '\n', '\r'],
  relax_column_count: true,
  relax_quotes: true,
  ltrim: true,
};

export interface FirstRow {
  readonly delimiter: string;
  /** As a spreadsheet counts, from 1. */
  readonly row: number;
  /** Where it starts; a title may have line breaks within quotes. */
  readonly line: number;
  readonly cells: string[];
}

/** Throws `CsvError`. The parser is slow on rows whose width differs from its first, so start it at the header. */
export function readRecords(
  csv: Buffer,
  options: Options,
  onRecord: (cells: string[], info: Info) => void,
): void {
  parse(csv, { ...DIALECT, ...options, on_record: (cells, info) => void onRecord(cells, info) });
}

/** The rows that may be the header, if this is the delimiter. */
export function firstRows(csv: Buffer, delimiter: string, maxRowBytes: number): FirstRow[] {
  const rows: FirstRow[] = [];
  let line = 1;
  try {
    readRecords(csv, { delimiter, to: HEADER_ROWS, max_record_size: maxRowBytes }, (cells, { lines }) => {
      rows.push({ delimiter, row: rows.length + 1, line, cells });
      line = lines + 1;
    });
  } catch (error) {
    // A wrong delimiter breaks quoting. With the right one, the full read reports the fault.
    if (!(error instanceof CsvError)) throw error;
  }
  return rows;
}

/** Without the empty cells at its end. */
export function filledWidth(cells: readonly string[]): number {
  return cells.findLastIndex((cell) => cell.trim() !== '') + 1;
}
