import { closeSync, fsyncSync, openSync, renameSync, writeFileSync, writeSync } from 'node:fs';
import { dirname } from 'node:path';
import type { Host } from '#runtime';
import type { Journal, JournalEntry } from '../core/index.js';
import type { WorkerFolder } from './folder.js';
import {
  decodeLines,
  encodeLines,
  type Header,
  type Line,
  type ProcessNote,
  VERSION,
} from './journal-format.js';
import { BOOT_ID } from './processes.js';
import { readText } from './read-text.js';
import { StartCount } from './start-count.js';

const COMPACT_ABOVE_BYTES = 4 * 2 ** 20;
/** In place of a boot: writes are missing though the machine stayed up. */
const DAMAGED = 'damaged';
/** Release 0.1.0 took generations from the wall clock, and this is above them all. */
const FIRST_GENERATION = 1e15;
/** Three years of milliseconds. */
const GENERATIONS_PER_BOOT = 1e11;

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
  readonly fromAnotherBoot: boolean;
  /** It was last opened on this boot, in another folder. */
  readonly hadAnotherLock: boolean;
  private readonly path: string;
  private readonly startCount: StartCount;
  private header: Header;
  /** How many entries it has ever had. */
  private starts = 0;
  private generation = 0;
  private readonly stored = new Map<string, JournalEntry>();
  private readonly notes = new Map<string, ProcessNote>();
  private descriptor: number | undefined;
  private bytes = 0;
  private compactAtBytes = COMPACT_ABOVE_BYTES;
  private failing = false;

  constructor(
    private readonly host: Host,
    folder: Pick<WorkerFolder, 'journal' | 'startCount' | 'lock' | 'wasUsed'>,
    private readonly uptimeMs: () => number,
  ) {
    this.path = folder.journal;
    this.startCount = new StartCount(folder.startCount);
    this.header = { version: VERSION, id: host.randomId(16) };
    const text = readText(this.path);
    const isWhole = text === undefined ? !folder.wasUsed : this.load(text);
    const { boot = BOOT_ID, opened } = this.header;
    this.fromAnotherBoot = ![BOOT_ID, DAMAGED].includes(boot) || (opened?.boot ?? BOOT_ID) !== BOOT_ID;
    this.hadAnotherLock = opened?.boot === BOOT_ID && opened.lock !== folder.lock;
    const reboots =
      opened?.lock === folder.lock ? (opened.reboots ?? 0) + Number(opened.boot !== BOOT_ID) : 0;
    this.header = { ...this.header, boot, opened: { boot: BOOT_ID, lock: folder.lock, reboots } };
    if (!isWhole || this.startCount.exceeds(this.id, this.starts)) this.markIncomplete();
    if (this.hadAnotherLock) this.disown();
    this.compact();
  }

  get id(): string {
    return this.header.id;
  }

  get incomplete(): boolean {
    return this.header.boot !== BOOT_ID;
  }

  markComplete(): void {
    this.append({ header: { ...this.header, boot: BOOT_ID, starts: this.starts } });
  }

  /** Within a boot, its clock keeps this rising whatever becomes of the file. */
  nextGeneration(): number {
    const atBoot = FIRST_GENERATION + (this.header.opened?.reboots ?? 0) * GENERATIONS_PER_BOOT;
    return (this.generation = Math.max(this.generation + 1, atBoot + this.uptimeMs()));
  }

  entryOf(attempt: string): JournalEntry | undefined {
    return this.stored.get(attempt);
  }

  entries(): JournalEntry[] {
    return [...this.stored.values()];
  }

  put(entry: JournalEntry): boolean {
    const isNew = !this.stored.has(entry.attempt);
    const written = this.append({ put: entry });
    if (isNew && written) this.startCount.store(this.id, this.starts);
    else if (isNew) this.stored.delete(entry.attempt);
    return written;
  }

  /** Adds an attempt that was found on the machine, if it is missing. It is held even if the disk refuses it. */
  restore(entry: JournalEntry, showsDamage: boolean): void {
    if (this.stored.has(entry.attempt)) return;
    this.append({ put: entry });
    if (!showsDamage || this.incomplete) return;
    this.markIncomplete();
    this.compact();
  }

  /** For a copy: forgets the processes of the original, and all that has no result. */
  disown(): void {
    for (const { attempt, ended } of this.entries()) if (!ended) this.stored.delete(attempt);
    this.notes.clear();
    this.markIncomplete();
    this.compact();
  }

  remove(attempt: string): void {
    this.append({ remove: attempt });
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

  private markIncomplete(): void {
    if (!this.incomplete) this.header.boot = DAMAGED;
  }

  /** False if lines are damaged, or the header is missing. */
  private load(text: string): boolean {
    const lines = decodeLines(text, this.path);
    for (const line of lines) if (line) this.apply(line);
    return 'header' in (lines[0] ?? {}) && !lines.includes(undefined);
  }

  private apply(line: Line): void {
    if ('put' in line) {
      const { stopping, ...entry } = line.put;
      if (!this.stored.has(entry.attempt)) this.starts++;
      this.stored.set(entry.attempt, entry);
      if (stopping) this.apply({ note: { stopping }, attempt: entry.attempt });
    } else if ('note' in line)
      this.notes.set(line.attempt, { ...this.notes.get(line.attempt), ...line.note });
    else if ('header' in line) [this.header, this.starts] = [line.header, line.header.starts ?? this.starts];
    else for (const map of [this.stored, this.notes]) map.delete(line.remove);
  }

  private append(line: Line): boolean {
    this.apply(line);
    // After a failure the file lacks something, and only writing all of it again mends that.
    if (this.failing || this.descriptor === undefined || this.bytes > this.compactAtBytes)
      return this.compact();
    const data = encodeLines([line]);
    try {
      if (writeSync(this.descriptor, data) < data.length) throw new Error('the disk is full');
      this.bytes += data.length;
      return true;
    } catch (err) {
      return this.failed(err);
    }
  }

  private compact(): boolean {
    const header = { ...this.header, starts: this.starts - this.stored.size };
    const lines: Line[] = [{ header }, ...this.entries().map((put) => ({ put }))];
    for (const [attempt, note] of this.notes) lines.push({ note, attempt });
    const data = encodeLines(lines);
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
    this.startCount.store(this.id, this.starts);
    return true;
  }

  private failed(err: unknown): false {
    if (!this.failing) this.host.log.error({ err }, 'cannot write the journal; declining work until it can');
    this.failing = true;
    return false;
  }
}
