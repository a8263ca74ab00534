// The tables of squeue, sinfo, sacct and sshare, and the formats that choose their columns.
import { didYouMean } from '#contracts';
import { refuse } from '../messages.js';
import type { Options } from '../options/getopt.js';

export interface Field<Row> {
  /** In formats that name their fields. */
  name: string;
  /** In formats such as `%.18i`. */
  letter?: string;
  title?: string;
  /** In sacct's kind of table. A negative one is for text that starts at the left. */
  width?: number;
  value(row: Row): string | number;
}

export interface Column<F> {
  field: F;
  /** 0 for whatever the text takes, and `fit` for the longest in the column. */
  width: number | 'fit';
  isRight: boolean;
  prefix: string;
  suffix: string;
}

const NAMED_WIDTH = 20;

function fieldNamed<F extends { name: string }>(fields: readonly F[], typed: string, mayBeShort: boolean): F {
  const wanted = typed.toLowerCase();
  const names = fields.map(({ name }) => name);
  return (
    fields.find(({ name }) => name.toLowerCase() === wanted) ??
    fields.find(({ name }) => mayBeShort && wanted.length > 2 && name.toLowerCase().startsWith(wanted)) ??
    refuse(
      `the field ${JSON.stringify(typed)} is not supported${didYouMean(typed, names) || `; there are ${names.join(', ')}`}`,
    )
  );
}

/** Such as `%.18i %9P|%T`. */
export function letterColumns<F extends { letter?: string }>(
  fields: readonly F[],
  format: string,
): Column<F>[] {
  const [prefix = '', ...parts] = format.split('%');
  if (parts.length === 0) refuse(`expected fields such as %i, got ${JSON.stringify(format)}`);
  return parts.map((part, at) => {
    const [, dot, size = '', letter = '', suffix = ''] = /^(\.?)(#|\d{0,4})(all\b|.?)(.*)$/s.exec(part) ?? [];
    const letters = (): string => fields.flatMap((it) => it.letter ?? []).join('');
    const field =
      fields.find((it) => it.letter === letter) ??
      refuse(`the field %${letter} is not supported; these are: ${letters()}`);
    return {
      field,
      width: size === '#' ? 'fit' : Number(size),
      isRight: !!dot,
      prefix: at === 0 ? prefix : '',
      suffix,
    };
  });
}

/** Such as `JobID:.18,Name,State:|`. */
export function namedColumns<F extends { name: string }>(fields: readonly F[], format: string): Column<F>[] {
  return format.split(',').map((part) => {
    const [, name = '', dot, size = NAMED_WIDTH, suffix = ''] =
      /^\s*([^:]*)(?::(\.?)(\d{0,4})(.*))?$/s.exec(part) ?? [];
    return {
      field: fieldNamed(fields, name, false),
      width: Number(size),
      isRight: !!dot,
      prefix: '',
      suffix,
    };
  });
}

/** Such as `JobID,JobName%30,NodeList%-40`. */
export function listedColumns<F extends { name: string; width?: number }>(
  fields: readonly F[],
  typed: string[],
): Column<F>[] {
  return typed
    .flatMap((part) => part.split(/\s+/))
    .map((part) => {
      const [, name = '', size] = /^(.*?)(?:%(-?\d{1,4}))?$/s.exec(part) ?? [];
      const field = fieldNamed(fields, name, true);
      const width = size === undefined ? (field.width ?? 10) : Number(size);
      return { field, width: Math.abs(width), isRight: width > 0, prefix: '', suffix: ' ' };
    });
}

function fitted(text: string, width: number, isRight: boolean, cutMark = ''): string {
  if (width === 0) return text;
  if (text.length > width) return text.slice(0, width - cutMark.length) + cutMark;
  return isRight ? text.padStart(width) : text.padEnd(width);
}

/** As squeue and sinfo print. */
export function formatColumns<Row>(
  columns: Column<Field<Row>>[],
  rows: readonly Row[],
  options: Options,
): string[] {
  const titleOf = ({ name, title = name.toUpperCase() }: Field<Row>): string => title;
  const cells = columns.map(({ field, width, isRight, prefix, suffix }) => {
    const longest = (): number =>
      rows.reduce((most, row) => Math.max(most, String(field.value(row)).length), titleOf(field).length);
    const size = width === 'fit' ? longest() : width;
    const textOf = (value: string | number): string => prefix + fitted(String(value), size, isRight) + suffix;
    return { field, textOf, value: titleOf(field) as string | number };
  });
  const texts = cells.map(({ textOf, value }) => textOf(value));
  const lines = options.has('noheader') ? [] : [texts.join('')];
  // A queue is long, and most columns repeat the row above.
  for (const row of rows) {
    for (let at = 0; at < cells.length; at++) {
      const cell = cells[at] as (typeof cells)[number];
      const value = cell.field.value(row);
      if (value !== cell.value) texts[at] = cell.textOf((cell.value = value));
    }
    lines.push(texts.join(''));
  }
  return lines;
}

/** As sacct and sshare print. */
export function formatListing<Row>(
  columns: Column<Field<Row>>[],
  rows: readonly Row[],
  options: Options,
): string[] {
  const style = options.last('parsable', 'parsable2')?.name;
  const delimiter = options.text('delimiter') ?? '|';
  const lineOf = (textOf: (column: Column<Field<Row>>) => string): string =>
    style
      ? columns.map(textOf).join(delimiter) + (style === 'parsable' ? delimiter : '')
      : columns
          .map((column) => `${fitted(textOf(column), Number(column.width), column.isRight, '+')} `)
          .join('');
  const header = [
    lineOf(({ field }) => field.name),
    ...(style ? [] : [lineOf(({ width }) => '-'.repeat(Number(width)))]),
  ];
  return [
    ...(options.has('noheader') ? [] : header),
    ...rows.map((row) => lineOf(({ field }) => String(field.value(row)))),
  ];
}
