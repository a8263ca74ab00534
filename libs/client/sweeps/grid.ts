import { BerthError, invalid, LIMITS, LINE } from '#contracts';
import { textOf } from './records.js';
import { refusedAt, Table } from './table.js';

type Scalar = string | number | bigint | boolean;

/** For each column, a list of values and ranges, or that list as text: `0.1,0.01`, `1..3`, `0..100:10`. */
export type Grid = Record<string, Scalar | readonly unknown[]>;

const NUMBER = String.raw`(-?\d{1,30}(?:\.\d{1,30})?)`;
const RANGE = new RegExp(String.raw`^${NUMBER}\s*\.\.\s*${NUMBER}(?:\s*(?::|\.\.)\s*${NUMBER})?$`);

const tooMany = (): BerthError => invalid(`makes more than ${LIMITS.arraySize} tasks`);

/** Counts in whole units of the last decimal place, so that 0.1..0.3:0.1 has no 0.30000000000000004. */
function* rangeOf(typed: string, from: string, to: string, by?: string): Generator<string> {
  const parts = [from, to, by ?? '1'].map((number) => number.split('.'));
  const places = Math.max(...parts.map(([, fraction = '']) => fraction.length));
  const [first = 0n, last = 0n, step = 0n] = parts.map(([whole = '', fraction = '']) =>
    BigInt(whole + fraction.padEnd(places, '0')),
  );
  if (places > 0 && by === undefined) throw invalid(`${typed} needs a step, as in ${typed}:0.1`);
  if (step <= 0n) throw invalid(`the step of ${typed} must be above 0`);
  if (last < first) throw invalid(`${typed} ends before it starts`);
  if ((last - first) / step >= LIMITS.arraySize) throw tooMany();
  const width = Math.max(...[from, to].map((end) => /^-?(0\d+)/.exec(end)?.[1]?.length ?? 1));
  for (let units = first; units <= last; units += step) {
    const digits = String(units < 0n ? -units : units).padStart(width + places, '0');
    const whole = `${units < 0n ? '-' : ''}${digits.slice(0, digits.length - places)}`;
    yield places > 0 ? `${whole}.${digits.slice(-places)}` : whole;
  }
}

function itemsOf(typed: string): string[] {
  const items = typed.split(/(?<!\\),/).map((item) => item.trim().replaceAll('\\,', ','));
  if (items.includes('')) throw invalid(typed.trim() ? `"${typed}" has an empty value` : 'has no values');
  return items;
}

function valuesOf(axis: Grid[string]): string[] {
  if (typeof axis === 'object' && !Array.isArray(axis))
    throw invalid('expected a list of values, or a range such as 1..3');
  const values: string[] = [];
  for (const item of Array.isArray(axis) ? axis.map(textOf) : itemsOf(String(axis as Scalar))) {
    const [, from, to = '', by] = RANGE.exec(item) ?? [];
    for (const value of from === undefined ? [item] : rangeOf(item, from, to, by)) values.push(value);
    if (values.length > LIMITS.arraySize) throw tooMany();
  }
  if (values.length === 0) throw invalid('has no values');
  return values;
}

/** Each row, or just one, with every combination of the grid. The last column changes fastest. */
export function multiply(rows: Table | undefined, grid: Grid): Table {
  const names = Object.keys(grid).map((name) => name.trim());
  if (names.length === 0 || names.includes(LINE)) throw invalid('expected names, each with its values');
  const table = new Table([...(rows?.columns ?? []), ...names]);
  let tasks = rows?.rows ?? 1;
  const axes = Object.entries(grid).map(([name, axis]) => {
    const values = refusedAt(name, () => valuesOf(axis));
    if ((tasks *= values.length) > LIMITS.arraySize) throw tooMany();
    return values;
  });
  const combine = (values: string[], depth: number): void => {
    const axis = axes[depth];
    if (!axis) return table.add(values);
    for (const value of axis) combine([...values, value], depth + 1);
  };
  for (const row of rows ?? [[]]) combine(row, 0);
  for (const [column, place] of rows?.gaps ?? []) table.gaps.set(column, place);
  return table;
}
