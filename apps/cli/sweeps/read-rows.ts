import { extname } from 'node:path';
import { refusedAt, Table } from '#client';
import { BerthError, LIMITS } from '#contracts';
import { readText } from '#manifests';
import { choice } from '../flags.js';
import { findHeader, holdsValues } from './csv-header.js';
import { csvRows, type Remark } from './csv-rows.js';
import { jsonRows, looksLikeJson, plainRows } from './line-rows.js';
import type { Uses } from './uses.js';

type Format = 'lines' | 'csv' | 'json';

/** By a file's extension, or by what `--each-format` says. */
const FORMATS = {
  lines: 'lines',
  csv: 'csv',
  tsv: 'csv',
  json: 'json',
  jsonl: 'json',
  ndjson: 'json',
} as const;
const FORMAT_NAMES = Object.keys(FORMATS) as (keyof typeof FORMATS)[];
const UNREAD = /^(xlsx?|ods|numbers|parquet|ya?ml|toml|gz|zip)$/;
/** Enough for the first rows. */
const SAMPLE_LENGTH = 2 ** 20;

/** For a pipe or a `.txt`. File names may hold commas, so it is a list unless the job asks for columns. */
function formatOf(text: string, uses: Uses): Format {
  if (uses.hasLine) return 'lines';
  if (looksLikeJson(text)) return 'json';
  const header = findHeader(Buffer.from(text.slice(0, SAMPLE_LENGTH)), uses);
  if (header?.isNamed) return 'csv';
  if (!header?.headsTable || holdsValues(header)) return 'lines';
  if (uses.variables.size > 0) return 'csv';
  throw new BerthError(
    'invalid',
    `line ${header.line}: may name the columns of a table, or be the first of a list; say which with --each-format csv or --each-format lines`,
  );
}

function rowsOfText(saved: string, format: Format | undefined, uses: Uses, remark: Remark): Table {
  const text = saved.includes('\r') ? saved.replace(/\r\n?/g, '\n') : saved;
  if (text.includes('\0')) {
    const line = text.slice(0, text.indexOf('\0')).split('\n').length;
    throw new BerthError(
      'invalid',
      `line ${line}: has a NUL character; expected UTF-8 text with a row on each line`,
    );
  }
  const chosen = format ?? formatOf(text, uses);
  if (chosen === 'lines') return plainRows(text, remark);
  if (chosen === 'json') return jsonRows(text);
  const csv = Buffer.from(text);
  const header = findHeader(csv, uses);
  if (!header && /[^\s,;|"]/.test(text.replace(/^"?sep=./i, '')))
    throw new BerthError('invalid', 'its first row is too long, or has a quote that is not closed');
  return header ? csvRows(csv, header, remark) : new Table();
}

/** The rows of a file, or with `-` of standard input. `remark` is told what may not be meant as it is read. */
export async function readRows(
  { path, label, format }: { path: string; label: string; format?: string },
  uses: Uses,
  remark: Remark,
): Promise<Table> {
  const extension = extname(path).slice(1).toLowerCase();
  const name =
    format === undefined
      ? FORMAT_NAMES.find((known) => known === extension)
      : choice('--each-format', format, FORMAT_NAMES);
  if (!name && UNREAD.test(extension))
    throw new BerthError('invalid', `${label}: cannot be read; save it as CSV, JSON or plain lines`);
  const text = await readText(path, label, LIMITS.parametersBytes);
  return refusedAt(label, () =>
    rowsOfText(text, name && FORMATS[name], uses, (what) => remark(`${label}: ${what}`)),
  );
}
