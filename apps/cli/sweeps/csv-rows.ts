import { refusedAt, Table } from '#client';
import { invalid, LIMITS, LINE } from '#contracts';
import { CsvError, filledWidth, readRecords } from '../csv-records.js';
import { checkHeader, holdsValues, type Header } from './csv-header.js';

export type Remark = (text: string) => void;

const DECIMAL_COMMA = /^[-+]?\d+,\d+(e[-+]?\d+)?$/i;
const QUOTE_FAULT = 'has a quote that does not end with its cell; inside quotes, write a quote as ""';
const TOO_LONG = 'is too long for one task, or has a quote that is not closed';

/** Makes a table of the rows from the header on. */
class CsvTable {
  readonly table: Table;
  readonly remarks = new Map<'header' | 'decimal', string>();
  /** Where the row that is being read starts. */
  line: number;
  private readonly names: string[];
  /** The cells that have a name. The others, such as the index that pandas writes, are left out. */
  private readonly kept: number[];
  /** One column that starts with a value, such as a file's name. */
  private readonly isList: boolean;

  constructor(private readonly header: Header) {
    const names = header.cells.map((cell) => cell.trim().replace(/\s+/g, ' '));
    this.line = header.line;
    this.names = names.slice(0, filledWidth(names));
    this.kept = [...this.names.keys()].filter((at) => names[at]);
    this.isList = this.kept.length === 1 && !header.isNamed && holdsValues(header);
    if (!this.isList) checkHeader(header);
    const columns = this.isList ? [LINE] : this.names.filter(Boolean);
    this.table = refusedAt(`line ${header.line}`, () => new Table(columns));
    if (columns.length === 1 && !header.isNamed && !this.isList)
      this.remarks.set(
        'header',
        `line ${header.line}: "${columns[0]}" is taken for the column's name; to run it too, add --each-format lines`,
      );
  }

  add(cells: string[]): void {
    const { names, kept, table, line, header } = this;
    const width = filledWidth(cells);
    if (width === 0 || (line === header.line && !this.isList) || this.isHeader(cells)) return;
    if (width > names.length)
      throw invalid(
        `has ${width} cells under a header of ${names.length}; put quotes around a value that holds the separator`,
      );
    if (cells.length === 1 && names.length > 1)
      throw invalid(`has one cell under a header of ${names.length}`);
    for (const name of names.slice(cells.length))
      if (!table.gaps.has(name)) table.gaps.set(name, `line ${line}`);
    const decimal =
      header.delimiter !== ',' &&
      !this.remarks.has('decimal') &&
      cells.find((cell) => DECIMAL_COMMA.test(cell));
    if (decimal)
      this.remarks.set('decimal', `line ${line}: ${decimal} is passed on as it is, with its comma`);
    table.add(kept.map((at) => cells[at] ?? ''));
  }

  /** Files that were joined end to end repeat it. */
  private isHeader(cells: string[]): boolean {
    const { names, kept } = this;
    return (
      kept.length > 1 && kept.every((at) => cells[at]?.trim().toLowerCase() === names[at]?.toLowerCase())
    );
  }
}

function read(csv: Buffer, header: Header, allowsStrayQuotes: boolean): CsvTable {
  const rows = new CsvTable(header);
  const start = offsetOfLine(csv, header.line);
  const options = {
    delimiter: header.delimiter,
    trim: true,
    relax_quotes: allowsStrayQuotes,
    skip_empty_lines: true,
    max_record_size: 2 * LIMITS.rowBytes,
  };
  let [lastLine, skipped] = [header.line - 1, 0];
  try {
    readRecords(csv.subarray(start), options, (cells, { lines, empty_lines }) => {
      rows.line = lastLine + 1 + empty_lines - skipped;
      [lastLine, skipped] = [header.line - 1 + lines, empty_lines];
      refusedAt(
        () => `line ${rows.line}`,
        () => {
          // A quote that was never closed would take the next rows for its text.
          if (allowsStrayQuotes && lastLine > rows.line) throw invalid(QUOTE_FAULT);
          rows.add(cells);
        },
      );
    });
  } catch (error) {
    if (!(error instanceof CsvError)) throw error;
    // Such as the inches in `5" disk`, which people do not quote.
    if (error.code === 'INVALID_OPENING_QUOTE' && !allowsStrayQuotes) return read(csv, header, true);
    const line = lastLine + 1 + Number(error.empty_lines) - skipped;
    throw invalid(`line ${line}: ${error.code === 'CSV_MAX_RECORD_SIZE' ? TOO_LONG : QUOTE_FAULT}`);
  }
  return rows;
}

function offsetOfLine(csv: Buffer, line: number): number {
  let offset = 0;
  for (let passed = 1; passed < line; passed++) offset = csv.indexOf('\n', offset) + 1;
  return offset;
}

/** The lines of `csv` end with LF. */
export function csvRows(csv: Buffer, header: Header, remark: Remark): Table {
  const { table, remarks } = read(csv, header, false);
  for (const text of remarks.values()) remark(text);
  return table;
}
