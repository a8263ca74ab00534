// A batch script: its copy, and the options in its #SBATCH lines.
import { createReadStream } from 'node:fs';
import { BerthError, formatBytes, formatCause } from '#contracts';
import { refuse } from '../messages.js';
import type { Given, Syntax } from '../options/getopt.js';

/** As Slurm's default. */
const MAX_SCRIPT_BYTES = 4 * 2 ** 20;
const BYTE_ORDER_MARK = /^\xef\xbb\xbf/;
const WORD = /(?:\\.|"[^"]*"|'[^']*'|[^\s"'\\#])+|#.*|\S/g;

export interface Script {
  label: string;
  bytes: Buffer;
}

export interface Directives {
  given: Given[];
  remarks: string[];
  /** Where it has a line for another scheduler, which Slurm would read too. */
  foreign?: string;
}

/** Latin-1 maps each byte to itself, so all else stays as it is, in whatever encoding. */
function tidied(bytes: Buffer): Buffer {
  const text = bytes.toString('latin1').replace(BYTE_ORDER_MARK, '');
  const isFromWindows = /^[^\n]*\r/.test(text);
  return Buffer.from(
    (isFromWindows ? text.replace(/\r\n?/g, '\n') : text).replace(/^[ \t\n]+/, ''),
    'latin1',
  );
}

/** Without a path, it is on standard input. */
export async function readScript(path = '/dev/stdin'): Promise<Script> {
  const isInput = path === '/dev/stdin' || path === '-';
  const label = isInput ? 'standard input' : path;
  const pieces: Buffer[] = [];
  let sizeBytes = 0;
  try {
    for await (const piece of (isInput ? process.stdin : createReadStream(path)) as AsyncIterable<Buffer>) {
      if ((sizeBytes += piece.length) > MAX_SCRIPT_BYTES)
        throw new Error(`is over the limit of ${formatBytes(MAX_SCRIPT_BYTES)}`);
      pieces.push(piece);
    }
  } catch (error) {
    refuse(`${label}: ${formatCause(error)}`);
  }
  const bytes = tidied(Buffer.concat(pieces));
  if (bytes.length === 0) refuse(`${label}: the script is empty`);
  if (bytes.includes(0))
    refuse(`${label}: is a program or is saved as UTF-16; give a script in UTF-8, or use --wrap`);
  if (!/^#![ \t]*\S/.test(bytes.toString('latin1', 0, 256)))
    refuse(`${label}: the first line must be #! and the path of an interpreter, such as #!/bin/bash`);
  return { label, bytes };
}

/** Quotes and backslashes work as in a shell, and nothing is expanded. */
function wordsOf(line: string): string[] {
  return (line.match(WORD) ?? [])
    .filter((word) => !word.startsWith('#'))
    .map((word) => {
      if (/^["']$/.test(word)) refuse(`the quote ${word} is not closed`);
      return word.replace(/\\(.)|"([^"]*)"|'([^']*)'/g, '$1$2$3');
    });
}

function givenIn(line: string, origin: string, syntax: Syntax): Given[] {
  try {
    const { given, rest } = syntax.read(wordsOf(line));
    if (/^(hetjob|packjob)$/.test(rest[0] ?? ''))
      refuse(`${rest[0]}: is not supported: all of a job's nodes are alike`);
    if (rest.length > 0)
      refuse(`${JSON.stringify(rest[0])} is not an option; put a value that has spaces in quotes`);
    if (given.some(({ name }) => name === 'wrap')) refuse('--wrap: applies only on the command line');
    return given.map((it) => ({ ...it, origin }));
  } catch (error) {
    return refuse(
      `${origin}: ${error instanceof BerthError ? error.message : 'this option applies only on the command line'}`,
    );
  }
}

/** Only the lines before the first command count. */
export function directivesOf({ label, bytes }: Script, syntax: Syntax): Directives {
  const directives: Directives = { given: [], remarks: [] };
  const remark = (text: string): unknown => directives.remarks.push(text);
  const lines = bytes.toString().split('\n');
  const first = lines.findIndex((line) => /^\s*[^\s#]/.test(line));
  for (const [at, line] of (first < 0 ? lines : lines.slice(0, first)).entries()) {
    const origin = `${label}:${at + 1}`;
    if (line.startsWith('#SBATCH'))
      directives.given.push(...givenIn(line.slice('#SBATCH'.length), origin, syntax));
    else if (/^#(PBS|BSUB)\s+-/.test(line)) directives.foreign ??= origin;
    else if (/^\s*#SBATCH\s+-/i.test(line))
      remark(`${origin}: has no effect: a directive is #SBATCH, in capitals and not indented`);
  }
  const late = lines.findIndex((line, at) => first >= 0 && at > first && line.startsWith('#SBATCH'));
  if (late >= 0)
    remark(
      `${label}:${late + 1}: has no effect: #SBATCH lines count only before the first command, on line ${first + 1}`,
    );
  return directives;
}
