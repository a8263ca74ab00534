import { execFile } from 'node:child_process';
import { createHash, type Hash } from 'node:crypto';
import { readdirSync, rmSync, writeFileSync } from 'node:fs';
import { chown, mkdir } from 'node:fs/promises';
import { join } from 'node:path';
import { promisify } from 'node:util';
import type { Log } from '#runtime';
import type { Archives } from '../core/index.js';
import type { WorkerFolder } from './folder.js';
import type { TaskUser } from './task-user.js';
import { unpack } from './unpack.js';

const run = promisify(execFile);

/** Shipped folders: one archive for each digest, and a fresh copy for each attempt. */
export class Workdirs implements Archives {
  private readonly hashes = new Map<string, Hash>();
  private readonly unpacked = new Set<string>();
  private readonly removals = new Set<Promise<unknown>>();

  /** Deletes what an earlier worker left, but for the folders of the journal's attempts. */
  constructor(
    private readonly folder: Pick<WorkerFolder, 'archives' | 'work'>,
    private readonly log: Log,
    journaled: string[],
  ) {
    for (const file of readdirSync(folder.archives)) rmSync(join(folder.archives, file), { force: true });
    const kept = new Set(journaled.map((attempt) => this.pathOf(attempt)));
    for (const path of readdirSync(folder.work).map((name) => join(folder.work, name)))
      if (kept.has(path)) this.unpacked.add(path);
      else if (path.startsWith(this.pathOf(''))) this.removeTree(path);
  }

  write(digest: string, { offset, data, last }: Parameters<Archives['write']>[1]): void {
    if (offset === 0) this.hashes.delete(digest);
    const hash = this.hashes.get(digest) ?? createHash('sha256');
    this.hashes.set(digest, hash.update(data));
    writeFileSync(join(this.folder.archives, digest), data, { flag: offset === 0 ? 'w' : 'a' });
    if (last && hash.digest('hex') !== digest) throw new Error('what arrived does not match its digest');
  }

  remove(digest: string): void {
    try {
      if (this.hashes.delete(digest)) rmSync(join(this.folder.archives, digest), { force: true });
    } catch (err) {
      this.log.warn({ err, digest }, 'cannot remove an archive');
    }
  }

  /** Returns the attempt's copy. */
  async unpack(digest: string, attempt: string, user?: TaskUser): Promise<string> {
    const path = this.pathOf(attempt);
    this.unpacked.add(path);
    try {
      await mkdir(path, { mode: 0o700 });
      await unpack(join(this.folder.archives, digest), path);
      if (!user) return path;
      // The top goes last: until then no task can reach in and swap a folder for a link.
      const { uid, gid } = user;
      await run('find', [path, '-mindepth', '1', '-exec', 'chown', '-h', `${uid}:${gid}`, '{}', '+']);
      await chown(path, uid, gid);
      return path;
    } catch (error) {
      throw new Error(`cannot unpack the workdir: ${(error as Error).message}`, { cause: error });
    }
  }

  discard(attempt: string): void {
    if (this.unpacked.size > 0 && this.unpacked.delete(this.pathOf(attempt)))
      this.removeTree(this.pathOf(attempt));
  }

  async close(): Promise<void> {
    for (const digest of this.hashes.keys()) this.remove(digest);
    await Promise.all(this.removals);
  }

  private pathOf(attempt: string): string {
    return join(this.folder.work, `attempt-${encodeURIComponent(attempt)}`);
  }

  /** Unlike fs.rm, rm(1) cannot be led astray by a link that is swapped in while it works. */
  private removeTree(path: string): void {
    const remove = (): Promise<unknown> => run('rm', ['-rf', path]);
    const removal: Promise<unknown> = remove()
      // Build tools leave folders that even their owner may not write to. Root needs no permission.
      .catch((err: unknown) => {
        if (process.getuid?.() === 0) throw err;
        return run('chmod', ['-R', 'u+rwx', path]).then(remove);
      })
      .catch((err: unknown) => this.log.warn({ err, path }, 'cannot remove a workdir'))
      .finally(() => this.removals.delete(removal));
    this.removals.add(removal);
  }
}
