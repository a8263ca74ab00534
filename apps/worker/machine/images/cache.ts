// The folders of a node's images: made once for all who wait, kept while anyone holds them, and evicted by size.
//
// Each has a random name, which tells a task nothing about what other projects run. A folder is whole only while it
// has a record, which is written last and removed first. So a start sweeps whatever a crash has left, by removing the
// folders that have none.
import { existsSync } from 'node:fs';
import { statfs } from 'node:fs/promises';
import { join } from 'node:path';
import pLimit from 'p-limit';
import { formatBytes } from '#contracts';
import { type Cancel, type Host, repeat } from '#runtime';
import { removeTree } from '../remove-tree.js';
import { CacheRecords, namesIn } from './cache-records.js';
import { diskFull } from './failures.js';
import type { ImageContents } from './manifests.js';
import { diskUsage, makeFolder, type Room } from './workplace.js';

const GIB = 2 ** 30;
/** Each of these is that share of the disk, or the bytes if those are fewer. */
const DEFAULT_SIZE = { share: 0.5, bytes: 200 * GIB };
/** With less than this free, unused images go. */
const SPARE = { share: 0.1, bytes: 10 * GIB };
/** A pull leaves this much to the journal and to tasks' output. */
const FLOOR = { share: 0.05, bytes: GIB / 2 };
const TIDY_MS = 60_000;
const NAME_LENGTH = 16;

interface Entry {
  name: string;
  key: string;
  /** While it is being made, what has been reserved for it. */
  bytes: number;
  usedAtMs: number;
  holds: number;
  /** Once it is whole. */
  contents?: ImageContents;
  making?: { done: Promise<ImageContents>; cancel: AbortController };
}

export interface CacheParts {
  host: Host;
  folder: { images: string; imageRecords: string };
  /** The attempts that an earlier worker left unfinished. */
  journaled: string[];
  /** Default: by the size of the disk. */
  cacheBytes?: number;
}

/** A folder stays for as long as it is held. */
export interface Hold {
  folder: string;
  contents: ImageContents;
  /** Passes the hold to an attempt, which has it until `releaseAttempt`, also under a later worker. */
  giveTo(attempt: string): void;
  /** Nobody else gets the folder, and it goes with its last hold. */
  spoil(): void;
  /** Never rejects. */
  release(): Promise<void>;
}

const sumOf = (entries: Iterable<Entry>): number => [...entries].reduce((sum, { bytes }) => sum + bytes, 0);

function unlessAborted<T>(work: Promise<T>, signal: AbortSignal): Promise<T> {
  return new Promise((resolve, reject) => {
    const abort = (): void => reject(signal.reason as Error);
    signal.addEventListener('abort', abort);
    void work.then(resolve, reject).finally(() => signal.removeEventListener('abort', abort));
  });
}

export class ImageCache {
  private readonly entries = new Set<Entry>();
  /** Those that can be acquired. The others go with their last hold. */
  private readonly byKey = new Map<string, Entry>();
  private readonly byAttempt = new Map<string, Entry>();
  private readonly records: CacheRecords;
  /** One eviction at a time, or each would count the room that another is still making as missing. */
  private readonly inTurn = pLimit(1);
  private readonly unfinished = new Set<Promise<unknown>>();
  private readonly closed = new AbortController();
  private readonly stopTidying: Cancel;

  constructor(private readonly parts: CacheParts) {
    const { host, folder, journaled } = parts;
    this.records = new CacheRecords(folder.imageRecords);
    const uses = journaled.map((attempt) => ({ attempt, name: this.records.usedBy(attempt) }));
    for (const name of namesIn(folder.images)) {
      const record = this.records.read(name);
      const attempts = uses.filter((use) => use.name === name);
      const entry: Entry = { key: '', bytes: 0, usedAtMs: 0, ...record, name, holds: attempts.length };
      this.entries.add(entry);
      if (record && !this.byKey.has(record.key)) this.byKey.set(record.key, entry);
      for (const { attempt } of attempts) this.byAttempt.set(attempt, entry);
      if (entry.holds === 0 && !this.isListed(entry)) void this.erase(entry);
    }
    this.records.sweep(journaled);
    void this.trim();
    this.stopTidying = repeat(host.clock, TIDY_MS, async () => {
      await this.trim();
      await this.records.sync(folder.images).catch((err: unknown) => this.warn(err));
    });
  }

  /** Has the folder of that key made, if nobody has. A failure is told only once nothing is left of it. */
  async acquire(
    key: string,
    signal: AbortSignal,
    make: (room: Room) => Promise<ImageContents>,
  ): Promise<Hold> {
    signal.throwIfAborted();
    const entry = this.find(key) ?? this.begin(key, make);
    entry.holds++;
    try {
      const contents = entry.contents ?? (entry.making && (await unlessAborted(entry.making.done, signal)));
      signal.throwIfAborted();
      if (!contents) throw new Error('it has left the cache');
      return {
        folder: this.folderOf(entry),
        contents,
        giveTo: (attempt) => {
          this.releaseAttempt(attempt);
          this.byAttempt.set(attempt, entry);
          this.records.noteUse(attempt, entry.name);
        },
        spoil: () => this.unlist(entry),
        release: () => this.release(entry),
      };
    } catch (error) {
      await this.release(entry);
      throw error;
    }
  }

  /** Whether it is whole, or being made. */
  has(key: string): boolean {
    return this.find(key) !== undefined;
  }

  releaseAttempt(attempt: string): void {
    const entry = this.byAttempt.get(attempt);
    if (!entry) return;
    this.byAttempt.delete(attempt);
    this.tryTo(() => this.records.forgetUse(attempt));
    void this.release(entry);
  }

  /** Lends a folder, which is removed afterwards. */
  async withScratch<T>(signal: AbortSignal, work: (room: Room) => Promise<T>): Promise<T> {
    const entry = this.add('');
    const done = Promise.resolve().then(() => work(this.roomOf(entry, signal)));
    void this.track(done.catch(() => {}).then(() => this.erase(entry)));
    return done;
  }

  async close(): Promise<void> {
    this.stopTidying();
    this.closed.abort();
    while (this.unfinished.size > 0) await Promise.allSettled(this.unfinished);
  }

  private find(key: string): Entry | undefined {
    const entry = this.byKey.get(key);
    if (!entry?.contents || existsSync(this.folderOf(entry))) return entry;
    // An operator has made room by hand.
    this.unlist(entry);
    if (entry.holds === 0) void this.erase(entry);
    return undefined;
  }

  private add(key: string): Entry {
    const name = this.parts.host.randomId(NAME_LENGTH);
    const entry = { name, key, bytes: 0, usedAtMs: 0, holds: 0 };
    this.entries.add(entry);
    return entry;
  }

  private begin(key: string, make: (room: Room) => Promise<ImageContents>): Entry {
    const entry = this.add(key);
    const cancel = new AbortController();
    const fill = async (): Promise<ImageContents> => {
      try {
        const room = this.roomOf(entry, cancel.signal);
        const contents = await make(room);
        const bytes = await diskUsage(room.folder);
        room.signal.throwIfAborted();
        this.records.write(entry.name, { key, bytes, contents });
        Object.assign(entry, { bytes, contents, making: undefined });
        void this.trim();
        return contents;
      } catch (error) {
        await this.erase(entry);
        throw error;
      }
    };
    this.byKey.set(key, entry);
    entry.making = { cancel, done: this.track(fill()) };
    return entry;
  }

  private roomOf(entry: Entry, signal: AbortSignal): Room {
    makeFolder(this.parts.folder.images, 0o711);
    return {
      folder: makeFolder(this.folderOf(entry), 0o711),
      signal: AbortSignal.any([signal, this.closed.signal]),
      reserve: (bytes) => this.inTurn(() => this.reserve(entry, bytes)),
    };
  }

  private async reserve(entry: Entry, bytes: number): Promise<void> {
    const refuseWith = (freeBytes: number, floorBytes: number): void => {
      if (freeBytes - bytes >= floorBytes) return;
      const roomBytes = Math.max(freeBytes - floorBytes, 0);
      throw diskFull(
        bytes ? `: it needs ${formatBytes(bytes)}, and there is room for ${formatBytes(roomBytes)}` : '',
      );
    };
    // Nothing is evicted for an image that would not fit even so.
    const before = await this.disk();
    refuseWith(before.freeBytes + sumOf(this.unused()), before.floorBytes);
    entry.bytes += bytes;
    await this.evict(bytes);
    refuseWith((await this.disk()).freeBytes, before.floorBytes);
  }

  private trim(sparesLatest = false): Promise<void> {
    const evicted = this.inTurn(() => this.evict(0, sparesLatest));
    return this.track(evicted.catch((err: unknown) => this.warn(err)));
  }

  private async evict(comingBytes: number, sparesLatest = false): Promise<void> {
    const next = (): Entry | undefined => this.unused().slice(0, sparesLatest ? -1 : undefined)[0];
    while (!this.closed.signal.aborted && next()) {
      const { freeBytes, spareBytes, cacheBytes } = await this.disk();
      if (sumOf(this.entries) <= cacheBytes && freeBytes - comingBytes >= spareBytes) return;
      const oldest = next();
      if (!oldest) return;
      this.parts.host.log.info({ image: oldest.key, bytes: oldest.bytes }, 'evicting an image');
      await this.erase(oldest);
    }
  }

  /** The one that was used longest ago is first. */
  private unused(): Entry[] {
    return [...this.byKey.values()]
      .filter(({ contents, holds }) => contents && holds === 0)
      .sort((one, other) => one.usedAtMs - other.usedAtMs);
  }

  private async disk(): Promise<Record<'freeBytes' | 'cacheBytes' | 'spareBytes' | 'floorBytes', number>> {
    const { bavail, blocks, bsize } = await statfs(this.parts.folder.images);
    const part = ({ share, bytes }: typeof SPARE): number => Math.min(blocks * bsize * share || bytes, bytes);
    return {
      // A tmpfs without a limit reports no blocks at all.
      freeBytes: blocks > 0 ? bavail * bsize : Infinity,
      cacheBytes: this.parts.cacheBytes ?? part(DEFAULT_SIZE),
      spareBytes: part(SPARE),
      floorBytes: part(FLOOR),
    };
  }

  private async release(entry: Entry): Promise<void> {
    if (--entry.holds > 0) return;
    if (entry.making) {
      this.unlist(entry);
      entry.making.cancel.abort();
      await entry.making.done.catch(() => {});
    } else if (!this.isListed(entry)) await this.erase(entry);
    else {
      entry.usedAtMs = this.parts.host.clock.now();
      this.tryTo(() => this.records.touch(entry.name));
      // An array's next task may be about to ask for it.
      void this.trim(true);
    }
  }

  private isListed(entry: Entry): boolean {
    return this.byKey.get(entry.key) === entry;
  }

  private unlist(entry: Entry): void {
    if (this.isListed(entry)) this.byKey.delete(entry.key);
    this.tryTo(() => this.records.remove(entry.name));
  }

  /** Never rejects. */
  private erase(entry: Entry): Promise<void> {
    this.unlist(entry);
    this.entries.delete(entry);
    return this.track(removeTree(this.folderOf(entry)).catch((err: unknown) => this.warn(err)));
  }

  private track<T>(work: Promise<T>): Promise<T> {
    this.unfinished.add(work);
    void work.catch(() => {}).then(() => this.unfinished.delete(work));
    return work;
  }

  private tryTo(work: () => void): void {
    try {
      work();
    } catch (err) {
      this.warn(err);
    }
  }

  private warn(err: unknown): void {
    this.parts.host.log.warn({ err }, 'cannot tidy the cache of images');
  }

  private folderOf({ name }: Entry): string {
    return join(this.parts.folder.images, name);
  }
}
