import { execFile } from 'node:child_process';
import {
  existsSync,
  mkdirSync,
  readdirSync,
  renameSync,
  rmSync,
  statSync,
  symlinkSync,
  utimesSync,
  writeFileSync,
} from 'node:fs';
import { join } from 'node:path';
import { promisify } from 'node:util';
import { z } from 'zod';
import { BOOT_ID } from '../processes.js';
import { decodeAs, linkAt, readText } from '../read-text.js';
import { imageContents } from './manifests.js';

const SYNCED = '.synced';
/** Until an image's files are known to be on the disk, its record counts only on the boot that wrote it. */
const UNSYNCED = `.boot-${BOOT_ID}`;
const USE = 'attempt-';

const cacheRecord = z.object({ key: z.string(), bytes: z.number(), contents: imageContents });
export type CacheRecord = z.infer<typeof cacheRecord>;

export const namesIn = (folder: string): string[] => (existsSync(folder) ? readdirSync(folder) : []);

/** What a later worker needs to know of the cache: which folders are whole, and which attempt runs in which. */
export class CacheRecords {
  private readonly paths = new Map<string, string>();

  constructor(private readonly folder: string) {}

  read(name: string): (CacheRecord & { usedAtMs: number }) | undefined {
    for (const path of [SYNCED, UNSYNCED].map((ending) => join(this.folder, name + ending))) {
      const record = decodeAs(cacheRecord, readText(path) ?? '');
      if (!record) continue;
      this.paths.set(name, path);
      return { ...record, usedAtMs: statSync(path).mtimeMs };
    }
    return undefined;
  }

  write(name: string, record: CacheRecord): void {
    const path = join(this.folder, name + UNSYNCED);
    mkdirSync(this.folder, { recursive: true, mode: 0o700 });
    this.paths.set(name, path);
    writeFileSync(path, JSON.stringify(record));
  }

  touch(name: string): void {
    const path = this.paths.get(name);
    if (path) utimesSync(path, new Date(), new Date());
  }

  remove(name: string): void {
    const path = this.paths.get(name);
    this.paths.delete(name);
    if (path) rmSync(path, { force: true });
  }

  /** Takes as long as the disk needs, so no task waits for it. */
  async sync(images: string): Promise<void> {
    const waiting = [...this.paths].filter(([, path]) => !path.endsWith(SYNCED));
    if (waiting.length === 0) return;
    await promisify(execFile)('sync', ['-f', images]);
    for (const [name, path] of waiting.filter(([each]) => this.paths.has(each))) {
      renameSync(path, join(this.folder, name + SYNCED));
      this.paths.set(name, join(this.folder, name + SYNCED));
    }
  }

  /** Empty if the attempt runs in none. */
  usedBy(attempt: string): string {
    return linkAt(this.useOf(attempt));
  }

  noteUse(attempt: string, name: string): void {
    this.forgetUse(attempt);
    symlinkSync(name, this.useOf(attempt));
  }

  forgetUse(attempt: string): void {
    rmSync(this.useOf(attempt), { force: true });
  }

  /** Removes all but the records that were read, and the uses of these attempts. */
  sweep(attempts: string[]): void {
    const kept = new Set([...this.paths.values(), ...attempts.map((attempt) => this.useOf(attempt))]);
    for (const path of namesIn(this.folder).map((name) => join(this.folder, name)))
      if (!kept.has(path)) rmSync(path, { force: true });
  }

  private useOf(attempt: string): string {
    return join(this.folder, USE + encodeURIComponent(attempt));
  }
}
