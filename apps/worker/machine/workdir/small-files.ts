/**
 * Each call to the file system waits for a turn on another thread, which on a busy node takes milliseconds. So small
 * files are held in memory, and read or written several at a time.
 */
import { parentOf, type ArchiveEntry, type Content } from '#client/node';

const SMALL_BYTES = 128 * 1024;
const BATCH_FILES = 32;

export type FileEntry = Extract<ArchiveEntry, { kind: 'file' }>;

export const isSmall = ({ sizeBytes }: FileEntry): boolean => sizeBytes <= SMALL_BYTES;

/** Whether it can be handled at the same time as these: it is another small file of their folder. */
export function fitsBatch(batch: FileEntry[], entry: ArchiveEntry): boolean {
  const fits = ({ path }: FileEntry): boolean =>
    path !== entry.path && parentOf(path) === parentOf(entry.path);
  return entry.kind === 'file' && isSmall(entry) && batch.length < BATCH_FILES && batch.every(fits);
}

export async function inMemory(entry: FileEntry): Promise<FileEntry> {
  const pieces: Buffer[] = [];
  for await (const piece of entry.content) pieces.push(piece);
  async function* content(): Content {
    yield* pieces;
  }
  return { ...entry, content: content() };
}

/** Unlike `Promise.all`, it leaves nothing running when it fails. */
export async function allSettled<T>(calls: Promise<T>[]): Promise<T[]> {
  await Promise.allSettled(calls);
  return Promise.all(calls);
}
