import { BerthError, columnName, LINE } from '#contracts';
import { refusedAt, Table } from './table.js';

/** What is not text becomes its JSON, and `null` an empty text. */
export function textOf(value: unknown): string {
  if (value === null || value === undefined) return '';
  if (value instanceof Date) return value.toISOString();
  return typeof value === 'object' ? JSON.stringify(value) : String(value as string);
}

export interface RecordFormat {
  /** The fields of an item that is an object. Nothing for a single value. */
  fieldsOf(item: unknown): [string, unknown][] | undefined;
  textOf(value: unknown): string;
}

export const JAVASCRIPT: RecordFormat = {
  fieldsOf: (item) =>
    typeof item === 'object' && item !== null && !Array.isArray(item) && !(item instanceof Date)
      ? Object.entries(item)
      : undefined,
  textOf,
};

/** Makes a table of objects, whose keys are its columns, or of single values. */
export class RecordReader {
  readonly table = new Table();
  /** By a key as it is spelled, and by its `columnName`. */
  private readonly positions = new Map<string, number>();
  private firstPlace = '';

  constructor(private readonly format = JAVASCRIPT) {}

  /** `place` is how a message names the item, such as `line 7`. */
  add(item: unknown, place: string): void {
    const { table, format } = this;
    refusedAt(place, () => {
      const fields = format.fieldsOf(item);
      this.firstPlace ||= place;
      if (table.rows > 0 && (table.columns[0] === LINE) !== !fields)
        throw new BerthError('invalid', `is ${fields ? 'an' : 'no'} object, unlike ${this.firstPlace}`);
      if (fields?.length === 0) throw new BerthError('invalid', 'has no values');
      const values: (string | undefined)[] = [];
      for (const [key, value] of fields ?? [[LINE, item]]) {
        if (fields && !key.trim()) throw new BerthError('invalid', 'has a key without a name');
        const at = this.positions.get(key) ?? this.positionOf(key);
        if (values[at] !== undefined)
          throw new BerthError('invalid', `the column ${JSON.stringify(table.columns[at])} is given twice`);
        values[at] = format.textOf(value);
      }
      for (const [at, column] of table.columns.entries())
        if (values[at] === undefined && !table.gaps.has(column)) table.gaps.set(column, place);
      table.add(Array.from(values, (value) => value ?? ''));
    });
  }

  private positionOf(key: string): number {
    const { table, positions } = this;
    const at = positions.get(columnName(key)) ?? table.columns.length;
    if (at === table.columns.length) {
      table.addColumns([key.trim()]);
      if (table.rows > 0) table.gaps.set(key.trim(), this.firstPlace);
    }
    positions.set(key, at).set(columnName(key), at);
    return at;
  }
}
