import {
  closeSync,
  existsSync,
  fsyncSync,
  openSync,
  readFileSync,
  renameSync,
  writeFileSync,
  writeSync,
} from 'node:fs';
import { dirname } from 'node:path';
import { BerthError } from '#contracts';
import type { Host } from '#runtime';
import type { Journal, JournalEntry } from '../core/index.js';
import { BOOT_ID, type ProcessIdentity } from './processes.js';

/** Covers the spool files too. */
const VERSION = 1;
const COMPACT_ABOVE_BYTES = 4 * 2 ** 20;

/** What the machine needs in order to find an attempt's processes again. */
export interface ProcessNote {
  keeper?: ProcessIdentity;
  leader?: ProcessIdentity;
  /** The peak at which the worker killed it. */
  oomBytes?: number;
}

interface Header {
  version: number;
  id: string;
  generation: number;
  /** The boot in which writes that were never synced may have followed. Absent after an orderly close. */
  boot?: string;
}

/** Each line of the file. Later ones override earlier ones. */
type Line =
  { header: Header } | { put: JournalEntry } | { note: ProcessNote; attempt: string } | { remove: string };

function parseLine(text: string): Line | undefined {
  try {
    const line: unknown = JSON.parse(text);
    return typeof line === 'object' && line !== null ? (line as Line) : undefined;
  } catch {
    return undefined;
  }
}

function encode(lines: Line[]): Buffer {
  return Buffer.from(lines.map((line) => `${JSON.stringify(line)}\n`).join(''));
}

/** A damaged line is undefined. A last line without its end was cut short, and nothing was done on its word. */
function readLines(path: string): (Line | undefined)[] {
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
function replaceFile(path: string, data: Buffer): void {
  writeFileSync(`${path}.new`, data, { mode: 0o600, flush: true });
  renameSync(`${path}.new`, path);
  const folder = openSync(dirname(path), 'r');
  try {
    fsyncSync(folder);
  } finally {
    closeSync(folder);
  }
}

/**
 * An append-only file of JSON lines.
 *
 * Appends are not synced: the page cache outlives a killed worker. Only the machine's own crash can lose
 * them, and that is told from the boot id.
 */
export class FileJournal implements Journal {
  incomplete: boolean;
  private header: Header;
  private readonly stored = new Map<string, JournalEntry>();
  private readonly notes = new Map<string, ProcessNote>();
  private descriptor: number | undefined;
  private bytes = 0;
  private compactAtBytes = COMPACT_ABOVE_BYTES;
  private failing = false;

  constructor(
    private readonly host: Host,
    private readonly path: string,
  ) {
    this.header = { version: VERSION, id: host.randomId(16), generation: 0 };
    const damaged = existsSync(path) && !this.load();
    this.incomplete = damaged || (this.header.boot ?? BOOT_ID) !== BOOT_ID;
    this.header.boot = this.incomplete ? 'earlier' : BOOT_ID;
    this.compact();
  }

  get id(): string {
    return this.header.id;
  }

  markComplete(): void {
    this.incomplete = false;
    this.append({ header: { ...this.header, boot: BOOT_ID } });
  }

  /** The clock keeps it rising when the last one was never stored. */
  nextGeneration(): number {
    const generation = Math.max(this.header.generation + 1, this.host.clock.now());
    this.append({ header: { ...this.header, generation } });
    return generation;
  }

  entries(): JournalEntry[] {
    return [...this.stored.values()];
  }

  put(entry: JournalEntry): boolean {
    const isNew = !this.stored.has(entry.attempt);
    const written = this.append({ put: entry });
    if (isNew && !written) this.stored.delete(entry.attempt);
    return written;
  }

  remove(attempt: string): void {
    this.append({ remove: attempt });
    if (this.bytes > this.compactAtBytes) this.compact();
  }

  noteOf(attempt: string): ProcessNote {
    return this.notes.get(attempt) ?? {};
  }

  note(attempt: string, note: ProcessNote): void {
    this.append({ note, attempt });
  }

  close(): void {
    if (!this.incomplete) this.header.boot = undefined;
    this.compact();
    if (this.descriptor !== undefined) closeSync(this.descriptor);
    this.descriptor = undefined;
  }

  /** False if lines are damaged. */
  private load(): boolean {
    const lines = readLines(this.path);
    for (const line of lines) if (line) this.apply(line);
    return lines.length > 0 && !lines.includes(undefined);
  }

  private apply(line: Line): void {
    if ('put' in line) this.stored.set(line.put.attempt, line.put);
    else if ('note' in line) this.notes.set(line.attempt, { ...this.notes.get(line.attempt), ...line.note });
    else if ('header' in line) this.header = line.header;
    else for (const map of [this.stored, this.notes]) map.delete(line.remove);
  }

  private append(line: Line): boolean {
    this.apply(line);
    // After a failure the file lacks something, and only writing all of it again mends that.
    if (this.failing || this.descriptor === undefined) return this.compact();
    const data = encode([line]);
    try {
      if (writeSync(this.descriptor, data) < data.length) throw new Error('the disk is full');
      this.bytes += data.length;
      return true;
    } catch (err) {
      return this.failed(err);
    }
  }

  private compact(): boolean {
    const lines: Line[] = [{ header: this.header }, ...this.entries().map((put) => ({ put }))];
    for (const [attempt, note] of this.notes) lines.push({ note, attempt });
    const data = encode(lines);
    try {
      replaceFile(this.path, data);
      const previous = this.descriptor;
      this.descriptor = openSync(this.path, 'a');
      if (previous !== undefined) closeSync(previous);
    } catch (err) {
      return this.failed(err);
    }
    this.bytes = data.length;
    this.compactAtBytes = COMPACT_ABOVE_BYTES + 2 * data.length;
    this.failing = false;
    return true;
  }

  private failed(err: unknown): false {
    if (!this.failing) this.host.log.error({ err }, 'cannot write the journal; declining work until it can');
    this.failing = true;
    return false;
  }
}
