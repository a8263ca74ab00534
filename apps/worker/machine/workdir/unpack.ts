import { createHash } from 'node:crypto';
import { createReadStream } from 'node:fs';
import { chmod, lchown, link, lstat, lutimes, mkdir, open, rm, symlink } from 'node:fs/promises';
import { bytesOfPath, parentOf, readArchive, spellPath, type ArchiveEntry } from '#client/node';
import { formatBytes, LIMITS } from '#contracts';
import type { Shipped, ShippedEntry } from './records.js';
import { allSettled, fitsBatch, inMemory, isSmall, type FileEntry } from './small-files.js';

interface Owner {
  uid: number;
  gid: number;
}

type Entry<Kind extends ArchiveEntry['kind']> = Extract<ArchiveEntry, { kind: Kind }>;

/** A folder is always open to its owner, who could otherwise neither fill nor delete it. */
export const folderMode = (mode: number): number => (mode & 0o777) | 0o700;

const codeOf = (error: unknown): string | undefined => (error as NodeJS.ErrnoException).code;

/**
 * Writes entries into a folder that no task can reach yet. A link may point anywhere, as a virtual environment's do,
 * so every step of a path is checked to be a real folder before anything is written behind it.
 */
class FolderWriter {
  /** The last folder that passed that check. */
  private checked = '';
  private readonly batch: FileEntry[] = [];
  private readonly folderTimesMs = new Map<string, number>();

  constructor(
    private readonly top: string,
    private readonly owner: Owner | undefined,
  ) {}

  /** Notes in `made` what it makes. A later entry replaces an earlier one. */
  async write(entry: ArchiveEntry, made: Shipped): Promise<void> {
    const { path } = entry;
    if (!fitsBatch(this.batch, entry)) await this.flush(made);
    await this.enter(parentOf(path), made);
    if (entry.kind === 'deleted') await this.remove(path);
    else if (entry.kind === 'file' && isSmall(entry)) this.batch.push(await inMemory(entry));
    else if (entry.kind === 'file') made.set(path, await this.writeFile(entry));
    else if (entry.kind === 'link') made.set(path, await this.writeLink(entry));
    else if (entry.kind === 'hard-link') made.set(path, await this.writeHardLink(entry, made));
    else {
      made.set(path, await this.writeFolder(path, folderMode(entry.mode)));
      this.folderTimesMs.set(path, entry.mtimeMs);
    }
  }

  /** Writes the small files that wait. */
  async flush(made: Shipped): Promise<void> {
    await allSettled(
      this.batch.splice(0).map(async (file) => made.set(file.path, await this.writeFile(file))),
    );
  }

  /** Comes last, since making a file dates its folder. */
  async dateFolders(): Promise<void> {
    for (const [path, timeMs] of this.folderTimesMs)
      if (await this.isFolder(path)) await lutimes(this.at(path), timeMs / 1000, timeMs / 1000);
  }

  private async isFolder(path: string): Promise<boolean> {
    if (!path) return true;
    if (!(await this.isFolder(parentOf(path)))) return false;
    return (await lstat(this.at(path)).catch(() => undefined))?.isDirectory() ?? false;
  }

  private async enter(folder: string, made: Shipped): Promise<void> {
    if (!folder || `${this.checked}/`.startsWith(`${folder}/`)) return;
    await this.enter(parentOf(folder), made);
    const stat = await lstat(this.at(folder)).catch(() => undefined);
    if (!stat) made.set(folder, await this.writeFolder(folder, 0o755));
    else if (!stat.isDirectory()) throw new Error(`${spellPath(folder)} holds files, but is not a folder`);
    this.checked = folder;
  }

  private async writeFolder(path: string, mode: number): Promise<ShippedEntry> {
    await mkdir(this.at(path)).catch(async (error: unknown) => {
      if (codeOf(error) !== 'EEXIST') throw error;
      if (!(await lstat(this.at(path))).isDirectory()) await this.replace(path, (at) => mkdir(at));
    });
    await Promise.all([chmod(this.at(path), mode), this.give(path)]);
    return { kind: 'folder', mode };
  }

  private async writeFile({ path, mode, mtimeMs, sizeBytes, content }: FileEntry): Promise<ShippedEntry> {
    const file = await this.replace(path, (at) => open(at, 'wx'));
    try {
      const hash = createHash('sha256');
      for await (const piece of content) {
        hash.update(piece);
        await file.writeFile(piece);
      }
      // The half keeps a rounding error from costing a millisecond.
      const seconds = mtimeMs % 1000 ? (mtimeMs + 0.5) / 1000 : mtimeMs / 1000;
      await Promise.all([file.chmod(mode), file.utimes(seconds, seconds), this.give(path)]);
      const { ino, ctimeMs } = await file.stat();
      return { kind: 'file', mode, sizeBytes, digest: hash.digest('hex'), stamp: { ino, ctimeMs } };
    } finally {
      await file.close();
    }
  }

  private async writeLink({ path, target, mtimeMs }: Entry<'link'>): Promise<ShippedEntry> {
    await this.replace(path, (at) => symlink(bytesOfPath(target), at));
    await Promise.all([lutimes(this.at(path), mtimeMs / 1000, mtimeMs / 1000), this.give(path)]);
    return { kind: 'link', target };
  }

  private async writeHardLink({ path, target }: Entry<'hard-link'>, made: Shipped): Promise<ShippedEntry> {
    const original = made.get(target);
    if (original?.kind !== 'file' || !(await this.isFolder(parentOf(target))))
      throw new Error(`${spellPath(path)} is a hard link to no file of the archive`);
    await this.replace(path, (at) => link(this.at(target), at));
    return original;
  }

  private async replace<T>(path: string, make: (at: Buffer) => Promise<T>): Promise<T> {
    try {
      return await make(this.at(path));
    } catch (error) {
      if (codeOf(error) !== 'EEXIST') throw error;
      await this.remove(path);
      return make(this.at(path));
    }
  }

  private remove(path: string): Promise<void> {
    this.checked = parentOf(path);
    return rm(this.at(path), { recursive: true, force: true });
  }

  private async give(path: string): Promise<void> {
    if (this.owner) await lchown(this.at(path), this.owner.uid, this.owner.gid);
  }

  private at(path: string): Buffer {
    return bytesOfPath(this.top, path);
  }
}

/** Makes a folder of a shipped archive, with earlier results laid over it, and never writes outside it. */
export async function unpack(
  archives: { workdir: string; results?: string },
  into: string,
  owner: Owner | undefined,
  signal: AbortSignal,
): Promise<Shipped> {
  await mkdir(into, { mode: 0o700 });
  const writer = new FolderWriter(into, owner);
  const shipped: Shipped = new Map();
  const total = { bytes: 0, entries: 0 };
  for await (const entry of readArchive(createReadStream(archives.workdir, { signal }))) {
    if (entry.kind === 'file' && (total.bytes += entry.sizeBytes) > LIMITS.workdirUnpackedBytes)
      throw new Error(`it expands to more than ${formatBytes(LIMITS.workdirUnpackedBytes)}`);
    if (Math.max(++total.entries, shipped.size) > LIMITS.workdirEntries)
      throw new Error(`it has more than ${LIMITS.workdirEntries} files`);
    await writer.write(entry, shipped);
  }
  await writer.flush(shipped);
  const overlaid: Shipped = new Map();
  if (archives.results !== undefined)
    for await (const entry of readArchive(createReadStream(archives.results, { signal })))
      await writer.write(entry, overlaid);
  await writer.flush(overlaid);
  await writer.dateFolders();

  // The top goes last: until then no task can reach in and swap a folder for a link.
  await chmod(into, 0o700);
  const sealedAtMs = (await lstat(into)).ctimeMs;
  if (owner) await lchown(into, owner.uid, owner.gid);
  // A file system's clock ticks coarsely, so a change in the tick that made a file would not show in its stamp.
  for (const [path, entry] of shipped)
    if (entry.kind === 'file' && (overlaid.has(path) || (entry.stamp?.ctimeMs ?? 0) >= sealedAtMs))
      delete entry.stamp;
  return shipped;
}
