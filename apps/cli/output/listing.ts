import { note, print, printJson } from './print.js';
import { printTable, type Columns } from './table.js';

type Rows<T> = AsyncIterable<T> | Iterable<T>;

/** One JSON array, an item a line, printed as the pages arrive. */
export async function printJsonArray<T>(rows: Rows<T>): Promise<void> {
  let previous: string | undefined;
  for await (const row of rows) {
    await print(previous === undefined ? '[' : `  ${previous},`);
    previous = JSON.stringify(row);
  }
  await (previous === undefined ? printJson([]) : print(`  ${previous}\n]`));
}

/** A JSON array or a table. Without rows, people are told `whenEmpty` on standard error. */
export async function printListing<T>(
  rows: Rows<T>,
  { json, columns, whenEmpty }: { json?: boolean; columns: Columns<T>; whenEmpty: string },
): Promise<void> {
  if (json) return printJsonArray(rows);
  const all: T[] = [];
  for await (const row of rows) all.push(row);
  if (all.length === 0) note(whenEmpty);
  else await printTable(all, columns);
}
