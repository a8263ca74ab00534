import { constants, type Dirent, type Stats } from 'node:fs';
import { lstat, open, opendir, readlink, type FileHandle } from 'node:fs/promises';
import { getSystemErrorMap } from 'node:util';
import { bytesOfPath, childOf, parentOf, pathOfBytes, spellPath, type Content } from '#client/node';

const { O_RDONLY, O_NOFOLLOW, O_NONBLOCK, O_NOCTTY, O_DIRECTORY } = constants;
const BATCH_ENTRIES = 64;
const PIECE_BYTES = 256 * 1024;

export interface Found {
  path: string;
  stat: Stats;
}

function unreadable(path: string, error: unknown): Error {
  const { errno = 0, message } = error as NodeJS.ErrnoException;
  return new Error(
    `${spellPath(path || '.')} cannot be read: ${getSystemErrorMap().get(errno)?.[1] ?? message}`,
  );
}

/**
 * Reads a task's folder, and nothing outside it. Calls may overlap only within the folder of the last that finished.
 *
 * The worker may be root, and the folder's owner may have other tasks that swap a folder for a link after any check. So
 * each step of a path is opened on its own, without following links, from the descriptor of the step before. Node lacks
 * openat(2), but a path through /proc/self/fd does the same.
 */
export class FolderReader {
  private current: { path: string; handle: FileHandle } | undefined;

  private constructor(
    private readonly top: FileHandle,
    private readonly owner: Stats,
  ) {}

  static async open(folder: string): Promise<FolderReader> {
    const top = await open(folder, O_RDONLY | O_DIRECTORY | O_NOFOLLOW).catch((error: unknown) => {
      throw unreadable('', error);
    });
    return new FolderReader(top, await top.stat());
  }

  /** In batches, so that a folder of any size takes little memory. */
  async *list(folder: string): AsyncGenerator<Found[]> {
    const entries = await this.reading(folder, async () =>
      opendir(`/proc/self/fd/${(await this.enter(folder)).fd}`, {
        encoding: 'buffer' as BufferEncoding,
        bufferSize: BATCH_ENTRIES,
      }),
    );
    let names: Buffer[] = [];
    for await (const { name } of entries as AsyncIterable<unknown> as AsyncIterable<Dirent<Buffer>>) {
      if (names.push(name) < BATCH_ENTRIES) continue;
      yield await this.describe(folder, names);
      names = [];
    }
    yield await this.describe(folder, names);
  }

  targetOf(path: string): Promise<string> {
    return this.reading(path, async () => pathOfBytes(await readlink(await this.locate(path), 'buffer')));
  }

  async *contentOf({ path, stat }: Found): Content {
    const file = await this.reading(path, async () => this.openChecked(await this.locate(path), 'file'));
    try {
      for (let leftBytes = stat.size; leftBytes > 0;) {
        const piece = Buffer.allocUnsafe(Math.min(leftBytes, PIECE_BYTES));
        const { bytesRead } = await this.reading(path, () => file.read(piece));
        if (bytesRead === 0) return;
        leftBytes -= bytesRead;
        yield piece.subarray(0, bytesRead);
      }
    } finally {
      await file.close();
    }
  }

  async close(): Promise<void> {
    await Promise.all([this.top.close(), this.current?.handle.close()]);
  }

  private async describe(folder: string, names: Buffer[]): Promise<Found[]> {
    const { fd } = await this.reading(folder, () => this.enter(folder));
    return Promise.all(
      names.map(pathOfBytes).map(async (name) => {
        const path = childOf(folder, name);
        return {
          path,
          stat: await this.reading(path, () => lstat(bytesOfPath(`/proc/self/fd/${fd}`, name))),
        };
      }),
    );
  }

  private async locate(path: string): Promise<Buffer> {
    const { fd } = await this.enter(parentOf(path));
    return bytesOfPath(`/proc/self/fd/${fd}`, path.slice(path.lastIndexOf('/') + 1));
  }

  private async enter(folder: string): Promise<FileHandle> {
    if (!folder) return this.top;
    if (this.current?.path === folder) return this.current.handle;
    const handle = await this.openChecked(await this.locate(folder), 'folder');
    const previous = this.current;
    this.current = { path: folder, handle };
    await previous?.handle.close();
    return handle;
  }

  private async openChecked(at: Buffer, kind: 'file' | 'folder'): Promise<FileHandle> {
    const handle = await open(
      at,
      O_RDONLY | O_NOFOLLOW | O_NONBLOCK | O_NOCTTY | (kind === 'file' ? 0 : O_DIRECTORY),
    );
    try {
      const stat = await handle.stat();
      if (kind === 'file' && !stat.isFile()) throw new Error('it is no longer a file');
      if (!this.ownerMayRead(stat)) throw new Error("the task's user may not read it");
      return handle;
    } catch (error) {
      await handle.close();
      throw error;
    }
  }

  /** A task can move or hard-link into its folder a file that it may not read. */
  private ownerMayRead(stat: Stats): boolean {
    const { uid, gid } = this.owner;
    if (uid === process.getuid?.() || uid === stat.uid) return true;
    const needed = (stat.isDirectory() ? 0o5 : 0o4) << (stat.gid === gid ? 3 : 0);
    return (stat.mode & needed) === needed;
  }

  private reading<T>(path: string, read: () => Promise<T>): Promise<T> {
    return read().catch((error: unknown) => {
      throw unreadable(path, error);
    });
  }
}
