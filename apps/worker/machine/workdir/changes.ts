import { createHash } from 'node:crypto';
import { setImmediate } from 'node:timers/promises';
import { byPath, bytesOfPath, parentOf, spellPath, type ArchiveEntry } from '#client/node';
import type { FolderReader, Found } from './folder-reader.js';
import type { Shipped } from './records.js';
import type { Selection } from './selection.js';
import { folderMode } from './unpack.js';

/** Leaves room, within what Linux allows, for the folder that the results are unpacked in. */
const MAX_PATH_BYTES = 3072;
const BATCH_ENTRIES = 64;

export interface Comparison {
  reader: FolderReader;
  shipped: Shipped;
  selection: Selection;
  signal: AbortSignal;
}

/** A file's content is opened only when it is read. */
async function entryOf(reader: FolderReader, found: Found): Promise<ArchiveEntry> {
  const { path, stat } = found;
  const attributes = { path, mode: stat.mode & 0o777, mtimeMs: stat.mtimeMs };
  if (stat.isDirectory()) return { kind: 'folder', ...attributes };
  if (stat.isSymbolicLink()) return { kind: 'link', ...attributes, target: await reader.targetOf(path) };
  return { kind: 'file', ...attributes, sizeBytes: stat.size, content: reader.contentOf(found) };
}

async function isAsShipped({ reader, shipped }: Comparison, found: Found): Promise<boolean> {
  const { path, stat } = found;
  const before = shipped.get(path);
  if (!before) return false;
  if (before.kind === 'folder') return stat.isDirectory() && folderMode(stat.mode) === before.mode;
  if (before.kind === 'link') return stat.isSymbolicLink() && (await reader.targetOf(path)) === before.target;
  if (!stat.isFile() || stat.size !== before.sizeBytes || (stat.mode & 0o777) !== before.mode) return false;
  if (before.stamp?.ino === stat.ino && before.stamp.ctimeMs === stat.ctimeMs) return true;
  const hash = createHash('sha256');
  for await (const piece of reader.contentOf(found)) hash.update(piece);
  return hash.digest('hex') === before.digest;
}

/**
 * Yields what is wanted of a folder and is not as it was shipped, and notes in `seen` the shipped paths that are still
 * there. `pending` holds the new folders above that are not wanted themselves: the first change below brings them along.
 */
async function* changesIn(
  comparison: Comparison,
  folder: string,
  seen: Set<string>,
  pending: Found[],
): AsyncGenerator<ArchiveEntry> {
  const { reader, shipped, selection, signal } = comparison;
  const subfolders: { found: Found; isPending: boolean }[] = [];
  for await (const batch of reader.list(folder)) {
    const verdicts = selection.judge(batch.map(({ path }) => path));
    for (const [at, found] of batch.entries()) {
      signal.throwIfAborted();
      const { path, stat } = found;
      // Sockets and pipes hold nothing.
      if (verdicts[at] === 'excluded' || !(stat.isFile() || stat.isDirectory() || stat.isSymbolicLink()))
        continue;
      if (bytesOfPath(path).length > MAX_PATH_BYTES)
        throw new Error(`a path is longer than ${MAX_PATH_BYTES} bytes: ${spellPath(path)}`);
      if (shipped.has(path)) seen.add(path);
      const wanted = verdicts[at] === 'wanted';
      const changed = (wanted || stat.isDirectory()) && !(await isAsShipped(comparison, found));
      if (stat.isDirectory()) subfolders.push({ found, isPending: changed && !wanted });
      if (changed && wanted)
        for (const each of [...pending.splice(0), found]) yield await entryOf(reader, each);
    }
  }
  for (const { found, isPending } of subfolders) {
    if (isPending) pending.push(found);
    yield* changesIn(comparison, found.path, seen, pending);
    if (isPending) pending.pop();
  }
}

/** Only the topmost of each deleted tree, and nothing below a folder that a change replaces. */
async function deletions(
  { shipped, selection }: Comparison,
  seen: Set<string>,
  changes: ArchiveEntry[],
): Promise<ArchiveEntry[]> {
  const missing = [...shipped.keys()].filter((path) => !seen.has(path));
  const gone = new Set(changes.filter(({ kind }) => kind !== 'folder').map(({ path }) => path));
  const deleted: string[] = [];
  for (let start = 0; start < missing.length; start += BATCH_ENTRIES) {
    const batch = missing.slice(start, start + BATCH_ENTRIES);
    const verdicts = selection.judge(batch);
    deleted.push(...batch.filter((_, at) => verdicts[at] === 'wanted'));
    await setImmediate();
  }
  for (const path of deleted) gone.add(path);
  const isGone = (path: string): boolean => path !== '' && (gone.has(path) || isGone(parentOf(path)));
  return deleted.filter((path) => !isGone(parentOf(path))).map((path) => ({ kind: 'deleted', path }));
}

/** The entries that make the shipped folder into this one, as far as they are wanted, in the order of unpacking. */
export async function findChanges(comparison: Comparison, maxEntries: number): Promise<ArchiveEntry[]> {
  const seen = new Set<string>();
  const changes: ArchiveEntry[] = [];
  for await (const entry of changesIn(comparison, '', seen, []))
    if (changes.push(entry) > maxEntries) throw new Error(`they are more than ${maxEntries} files`);
  return [...(await deletions(comparison, seen, changes)), ...changes.sort(byPath)];
}
