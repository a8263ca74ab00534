import type { ReactNode } from 'react';

interface Props<T> {
  rows: readonly T[];
  keyOf(row: T, index: number): string | number;
  /** By heading. */
  columns: Record<string, (row: T) => ReactNode>;
  /** The heading of the column that takes the room left over. */
  grows?: string;
  empty?: ReactNode;
}

export function Table<T>({ rows, keyOf, columns, grows, empty }: Props<T>): ReactNode {
  if (rows.length === 0) return empty;
  const cells = Object.entries(columns);
  return (
    <div className="scroller">
      <table>
        <thead>
          <tr>
            {cells.map(([heading]) => (
              <th key={heading} scope="col">
                {heading}
              </th>
            ))}
          </tr>
        </thead>
        <tbody>
          {rows.map((row, index) => (
            <tr key={keyOf(row, index)}>
              {cells.map(([heading, cell]) => (
                <td key={heading} className={heading === grows ? 'grows' : undefined}>
                  {heading === grows ? cell(row) : <div className="cell">{cell(row)}</div>}
                </td>
              ))}
            </tr>
          ))}
        </tbody>
      </table>
    </div>
  );
}
