// Sets of task indexes as text: as people type them, and as events hold them.
import { z } from 'zod';
import { BerthError, invalid } from './errors.js';
import { LIMITS } from './limits.js';

/** The first index, and the one after the last. */
export type IndexRange = readonly [start: number, end: number];

const BITMAP = 'bitmap:';
/** A list up to this length stays one, so that people can read it. */
const READABLE_LENGTH = 4096;
const TERM = /^(\d{1,15})(?:\s*(?:-|\.\.)\s*(\d{1,15})(?:\s*:\s*(\d{1,15}))?)?$/;

/** A list such as `0-99,105,200-300:2`, or if that is long, `bitmap:` and base64 with index 0 in the lowest bit. */
export const indexSet = z.string();

function parseTerm(term: string): [first: number, last: number, step: number] {
  const [, from, to = from, by = '1'] = TERM.exec(term) ?? [];
  if (term.includes('%'))
    throw invalid('to limit how many tasks run at once, use --max-running in place of %');
  if (from === undefined)
    throw invalid(
      `${JSON.stringify(term.slice(0, 40))} is not an index or a range, such as 7, 0-99 or 0-99:2`,
    );
  const [first, last, step] = [Number(from), Number(to), Number(by)];
  if (last < first) throw invalid(`${term} ends before it starts`);
  if (step === 0) throw invalid(`${term} has a step of 0`);
  if (last > LIMITS.taskIndex) throw invalid(`${last} is above the highest index, ${LIMITS.taskIndex}`);
  return [first, last, step];
}

function extend(ranges: [number, number][], start: number, end: number): void {
  const last = ranges.at(-1);
  if (last && start <= last[1]) last[1] = Math.max(last[1], end);
  else ranges.push([start, end]);
}

function parseList(list: string): IndexRange[] {
  const terms: IndexRange[] = [];
  let named = 0;
  for (const term of list.split(',')) {
    const [first, last, step] = parseTerm(term.trim());
    named += Math.floor((last - first) / step) + 1;
    if (named > LIMITS.arraySize) throw invalid(`names more than ${LIMITS.arraySize} tasks`);
    if (step === 1) terms.push([first, last + 1]);
    else for (let index = first; index <= last; index += step) terms.push([index, index + 1]);
  }
  const ranges: [number, number][] = [];
  for (const [start, end] of terms.sort((a, b) => a[0] - b[0])) extend(ranges, start, end);
  return ranges;
}

function parseBitmap(base64: string): IndexRange[] {
  const bytes = atob(base64);
  const ranges: [number, number][] = [];
  for (let index = 0; index < bytes.length * 8; index++)
    if (bytes.charCodeAt(index >> 3) & (1 << (index & 7))) extend(ranges, index, index + 1);
  return ranges;
}

/** Sorted ranges that neither overlap nor touch. Throws `invalid`. */
export function parseIndexes(text: string): IndexRange[] {
  return text.startsWith(BITMAP) ? parseBitmap(text.slice(BITMAP.length)) : parseList(text);
}

/** For people. The ranges must be sorted and apart. After `most` terms comes an ellipsis. */
export function formatIndexes(ranges: Iterable<IndexRange>, most = Infinity): string {
  const terms: string[] = [];
  for (const [start, end] of ranges) {
    if (terms.length === most) return `${terms.join()},…`;
    terms.push(end - start === 1 ? String(start) : `${start}-${end - 1}`);
  }
  return terms.join();
}

/** For events. Any set of a job's tasks fits one: a million that are scattered take a third of a megabyte at most. */
export function encodeIndexes(sorted: Iterable<IndexRange>): string {
  const ranges = [...sorted];
  const list = formatIndexes(ranges);
  const bitmapBytes = Math.ceil((ranges.at(-1)?.[1] ?? 0) / 8);
  if (list.length <= Math.max(READABLE_LENGTH, (bitmapBytes * 4) / 3)) return list;
  const bytes = new Uint8Array(bitmapBytes);
  for (const [start, end] of ranges)
    for (let index = start; index < end; index++)
      bytes[index >> 3] = (bytes[index >> 3] ?? 0) | (1 << (index & 7));
  return BITMAP + btoa(Array.from(bytes, (byte) => String.fromCharCode(byte)).join(''));
}

export function countIndexes(ranges: readonly IndexRange[]): number {
  return ranges.reduce((sum, [start, end]) => sum + end - start, 0);
}

/** About how many tasks the ranges with a step name. Each takes a range of its own, so this is asked before parsing. */
export function countStepped(typed: unknown): number {
  const terms = typeof typed === 'string' && typed.includes(':') ? typed.split(',') : [];
  return terms.reduce((sum, term) => {
    const [, first, last, step] = (TERM.exec(term.trim()) ?? []).map(Number);
    return step && step > 1 ? sum + Math.max(0, ((last ?? 0) - (first ?? 0)) / step) : sum;
  }, 0);
}

function rangesOf(typed: string, context: z.RefinementCtx): IndexRange[] {
  try {
    return parseList(typed);
  } catch (error) {
    context.addIssue({ code: 'custom', message: (error as BerthError).message });
    return z.NEVER;
  }
}

/** One index, or a list of indexes and ranges. */
export const indexesInput = z
  .union([z.int(), z.string()], 'expected an index, or indexes such as "3,7,10-19"')
  .transform((typed, context) => rangesOf(String(typed), context));

/** How many tasks, or their indexes. */
export const arrayInput = z
  .union([z.int(), z.string()], 'expected a number of tasks, or indexes such as "0-99" or "3,7,12"')
  .transform((typed, context): IndexRange[] => {
    if (/^\s*[1-9]\d{0,2}(,\d{3})*,0\d\d(,\d{3})*\s*$/.test(String(typed))) {
      const count = String(typed).replace(/[,\s]/g, '');
      context.addIssue({
        code: 'custom',
        message: `commas separate indexes; for ${count} tasks, leave them out`,
      });
      return z.NEVER;
    }
    if (typeof typed === 'string' && !/^\s*\d+\s*$/.test(typed)) return rangesOf(typed, context);
    const size = Number(typed);
    if (size >= 1 && size <= LIMITS.arraySize) return [[0, size]];
    const message = size < 1 ? 'must be at least 1' : `must be at most ${LIMITS.arraySize}`;
    context.addIssue({ code: 'custom', message });
    return z.NEVER;
  });

/** The fields of a job's spec that say which tasks it has. */
export function tasksOf(ranges: readonly IndexRange[]): { tasks: number; indexes: string | undefined } {
  const tasks = countIndexes(ranges);
  return { tasks, indexes: ranges[0]?.[0] === 0 && ranges.length === 1 ? undefined : encodeIndexes(ranges) };
}

export function indexesOf({ tasks, indexes }: { tasks: number; indexes?: string }): IndexRange[] {
  return indexes === undefined ? [[0, tasks]] : parseIndexes(indexes);
}
