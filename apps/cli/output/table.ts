import { plain, print } from './print.js';

/** Each column's heading, and how a row fills it. A column that no row fills is left out. */
export type Columns<T> = Record<string, (row: T) => string | number | undefined>;

const ASCII = /^[ -~]*$/;

export async function formatTable<T>(rows: readonly T[], columns: Columns<T>): Promise<string> {
  const filled = Object.entries(columns)
    .map(([heading, cell]) => [heading, ...rows.map((row) => plain(String(cell(row) ?? '')))])
    .filter((cells) => rows.length === 0 || cells.slice(1).some(Boolean));
  // The Unicode tables take longer to load than most commands take to run.
  const widthOf = filled.every((cells) => cells.every((cell) => ASCII.test(cell)))
    ? (cell: string): number => cell.length
    : (await import('string-width')).default;
  const padded = filled.map((cells, column) => {
    if (column === filled.length - 1) return cells;
    const width = cells.reduce((widest, cell) => Math.max(widest, widthOf(cell)), 0);
    return cells.map((cell) => cell + ' '.repeat(width - widthOf(cell)));
  });
  return Array.from({ length: rows.length + 1 }, (_, line) =>
    padded
      .map((cells) => cells[line])
      .join('  ')
      .trimEnd(),
  ).join('\n');
}

export async function printTable<T>(rows: readonly T[], columns: Columns<T>): Promise<void> {
  await print(await formatTable(rows, columns));
}
