// Which of an array's tasks a visitor has asked to see.
import { formatIndexes, type IndexRange, type Row, type TaskCell } from '#contracts';

export interface Bounds {
  first: number;
  last: number;
}

/** From `1000-1999`. */
export function boundsOf(typed: string): Bounds | undefined {
  const [, first, last] = /^(\d{1,9})-(\d{1,9})$/.exec(typed) ?? [];
  return first === undefined ? undefined : { first: Number(first), last: Number(last) };
}

export function within(ranges: IndexRange[], bounds: Bounds | undefined): IndexRange[] {
  if (!bounds) return ranges;
  return ranges
    .map(([start, end]): IndexRange => [Math.max(start, bounds.first), Math.min(end, bounds.last + 1)])
    .filter(([start, end]) => start < end);
}

export function indexesIn(ranges: IndexRange[]): number[] {
  return ranges.flatMap(([start, end]) => Array.from({ length: end - start }, (_, at) => start + at));
}

/** As `task.list` takes them. The indexes must be in order. */
export function listOf(indexes: number[]): string {
  const ranges: [number, number][] = [];
  for (const index of indexes) {
    const last = ranges.at(-1);
    if (last?.[1] === index) last[1]++;
    else ranges.push([index, index + 1]);
  }
  return formatIndexes(ranges);
}

/** Every word must hold: `lr=0.1` if that is the column's whole value, and any other if some value contains it. */
export function matchesWords(row: Row, typed: string): boolean {
  return typed.split(/\s+/).every((word) => {
    const [, column = '', value] = /^([^=]+)=(.*)$/.exec(word) ?? [];
    if (Object.hasOwn(row, column)) return row[column] === value;
    return Object.values(row).some((it) => it.toLowerCase().includes(word.toLowerCase()));
  });
}

/** For each cell, whether it has one of the indexes, which must be in order. */
export function cellsWith(cells: TaskCell[], indexes: number[]): boolean[] {
  let at = 0;
  return cells.map(({ first, last }) => {
    while ((indexes[at] ?? Infinity) < first) at++;
    return (indexes[at] ?? Infinity) <= last;
  });
}
