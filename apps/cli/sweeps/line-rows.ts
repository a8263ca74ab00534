// The files that have a row on each line: plain lists and JSON Lines. A JSON array is read here too.
import { LosslessNumber, parse, stringify } from 'lossless-json';
import { JAVASCRIPT, RecordReader, refusedAt, Table, type RecordFormat } from '#client';
import { BerthError, LINE } from '#contracts';
import type { Remark } from './csv-rows.js';

/** A number keeps its spelling: 1e-3 stays so, and no long id is rounded. */
const EXACT_JSON: RecordFormat = {
  fieldsOf: (item) => (item instanceof LosslessNumber ? undefined : JAVASCRIPT.fieldsOf(item)),
  textOf: (value) =>
    typeof value === 'object' && value ? (stringify(value) ?? '') : JAVASCRIPT.textOf(value),
};

/** Those that are not blank, with their numbers. */
function* linesOf(text: string): Generator<[line: string, number: number]> {
  for (let start = 0, number = 1; start < text.length; number++) {
    const newline = text.indexOf('\n', start);
    const end = newline < 0 ? text.length : newline;
    // Files that were joined end to end keep their byte order marks.
    const line = text.slice(start + Number(text[start] === '\uFEFF'), end);
    if (line.trim()) yield [line, number];
    start = end + 1;
  }
}

export function plainRows(text: string, remark: Remark): Table {
  const table = new Table([LINE]);
  let padded: number | undefined;
  for (const [line, number] of linesOf(text)) {
    if (line.trim().length < line.length) padded ??= number;
    refusedAt(
      () => `line ${number}`,
      () => table.add([line]),
    );
  }
  if (padded) remark(`line ${padded}: starts or ends with a space, which stays in its value`);
  return table;
}

function parseAt(json: string, firstLine: number): unknown {
  try {
    return parse(json);
  } catch (error) {
    const [, cause = 'it nests too deeply', position = 0] =
      /^(.*) at position (\d+)$/s.exec((error as Error).message) ?? [];
    const line = firstLine + json.slice(0, Number(position)).split('\n').length - 1;
    throw new BerthError('invalid', `line ${line}: is not JSON: ${cause}`);
  }
}

function isJson(text: string): boolean {
  try {
    JSON.parse(text);
    return true;
  } catch {
    return false;
  }
}

/** Whether it starts as objects on lines, or an array of them, would. */
export function looksLikeJson(text: string): boolean {
  return /^\s*(\{\s*"|\[\s*["{]|\[[ \t]*\n)/.test(text);
}

export function jsonRows(text: string): Table {
  const reader = new RecordReader(EXACT_JSON);
  const [first, second] = linesOf(text);
  if (!first) return reader.table;
  const isDocument = second ? /^\s*(\[|\{\s*$)/.test(first[0]) && !isJson(first[0]) : /^\s*\[/.test(first[0]);
  if (isDocument)
    for (const [at, item] of [parseAt(text, 1)].flat().entries()) reader.add(item, `item ${at + 1}`);
  else for (const [line, number] of linesOf(text)) reader.add(parseAt(line, number), `line ${number}`);
  return reader.table;
}
