import { closeSync, fsyncSync, openSync, readFileSync, renameSync, writeFileSync } from 'node:fs';
import { dirname } from 'node:path';
import { BerthError } from '#contracts';
import type { JournalEntry } from '../core/index.js';
import type { ProcessIdentity } from './processes.js';

/** Covers the spool files too. */
export const VERSION = 1;

/** What the machine needs in order to find an attempt's processes again. */
export interface ProcessNote {
  keeper?: ProcessIdentity;
  leader?: ProcessIdentity;
  /** The peak at which the worker killed it. */
  oomBytes?: number;
}

export interface Header {
  version: number;
  id: string;
  generation: number;
  /** The boot in which writes that were never synced may have followed. Absent after an orderly close. */
  boot?: string;
}

/** Each line of the file. Later ones override earlier ones. */
export type Line =
  { header: Header } | { put: JournalEntry } | { note: ProcessNote; attempt: string } | { remove: string };

function parseLine(text: string): Line | undefined {
  try {
    const line: unknown = JSON.parse(text);
    return typeof line === 'object' && line !== null ? (line as Line) : undefined;
  } catch {
    return undefined;
  }
}

export function encode(lines: Line[]): Buffer {
  return Buffer.from(lines.map((line) => `${JSON.stringify(line)}\n`).join(''));
}

/** A damaged line is undefined. A last line without its end was cut short, and nothing was done on its word. */
export function readLines(path: string): (Line | undefined)[] {
  const lines = readFileSync(path, 'utf8').split('\n').slice(0, -1).map(parseLine);
  const [first] = lines;
  if (first && 'header' in first && first.header.version !== VERSION)
    throw new BerthError(
      'invalid',
      `${path} is of version ${first.header.version}; this worker reads ${VERSION}`,
    );
  return lines;
}

/** Even a crash of the machine leaves the old contents or the new. */
export function replaceFile(path: string, data: Buffer): void {
  writeFileSync(`${path}.new`, data, { mode: 0o600, flush: true });
  renameSync(`${path}.new`, path);
  const folder = openSync(dirname(path), 'r');
  try {
    fsyncSync(folder);
  } finally {
    closeSync(folder);
  }
}
