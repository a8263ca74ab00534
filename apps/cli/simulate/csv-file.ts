import { createReadStream } from 'node:fs';
import { buffer } from 'node:stream/consumers';
import type { Info } from 'csv-parse/sync';
import { columnName, counted, formatBytes, formatCause, invalid } from '#contracts';
import { CsvError, filledWidth, readRecords } from '../csv-records.js';
import { type CsvFormat, findHeader, MAX_ROW_BYTES } from './csv-header.js';
import { CsvRow } from './csv-row.js';

const MAX_FILE_BYTES = 128 * 2 ** 20;

/** Reads each row below the header. Columns come in any order, and others are ignored. */
export async function readCsv<Column extends string, Item>(
  file: string,
  format: CsvFormat<Column>,
  read: (row: CsvRow<Column>) => Item,
): Promise<Item[]> {
  const bytes = await readBytes(file);
  const { delimiter, row: headerRow, line, names } = findHeader(file, bytes, format);
  const layout = { file, delimiter, positions: new Map(names.map((name, at) => [name, at])) };
  const width = names.findLastIndex(Boolean) + 1;
  // A row may stop before its empty last cell; one that stops sooner was cut off.
  const requiredWidth = Math.max(...format.required.map((column) => names.indexOf(column)));
  const items: Item[] = [];
  let row = 0;
  const onRecord = (cells: string[], { records, empty_lines }: Info): void => {
    const filled = filledWidth(cells);
    row = headerRow - 1 + records + empty_lines;
    if (filled === 0) return;
    // The header, which files joined end to end repeat.
    if (cells.every((cell, at) => columnName(cell) === (names[at] ?? ''))) return;
    if (filled > width) {
      const cause = `has ${filled} cells under a header of ${width}; quote a value that holds the separator`;
      throw invalid(`${file}, row ${row}: ${cause}`);
    }
    if (cells.length < requiredWidth) {
      throw invalid(`${file}, row ${row}: has ${counted(cells.length, 'cell')} under a header of ${width}`);
    }
    if (items.length >= format.maxRows) throw invalid(`${file}: has more than ${format.maxRows} rows`);
    items.push(read(new CsvRow(layout, row, cells)));
  };
  try {
    readRecords(
      bytes,
      { delimiter, from_line: line, skip_empty_lines: true, max_record_size: MAX_ROW_BYTES },
      onRecord,
    );
  } catch (error) {
    throw error instanceof CsvError ? invalid(`${file}, row ${row + 1}: ${error.message}`) : error;
  }
  return items;
}

async function readBytes(file: string): Promise<Buffer> {
  const bytes = await buffer(createReadStream(file, { end: MAX_FILE_BYTES })).catch((error: Error) => {
    throw invalid(`${file}: cannot be read: ${formatCause(error)}`);
  });
  if (bytes.length > MAX_FILE_BYTES) throw invalid(`${file}: is larger than ${formatBytes(MAX_FILE_BYTES)}`);
  // The parser's own limit on a row leaves out empty cells.
  for (let end = MAX_ROW_BYTES; end <= bytes.length; end += MAX_ROW_BYTES) {
    const block = bytes.subarray(end - MAX_ROW_BYTES, end);
    if (block.includes('\n') || block.includes('\r')) continue;
    throw invalid(`${file}: has a row longer than ${formatBytes(MAX_ROW_BYTES)}`);
  }
  return bytes;
}
