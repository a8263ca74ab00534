import { createWriteStream, readdirSync, rmSync } from 'node:fs';
import { rm } from 'node:fs/promises';
import { join } from 'node:path';
import { pipeline } from 'node:stream/promises';
import { readParts } from '#client/node';
import { BerthError, type ByteAnswer, type ByteCall } from '#contracts';
import type { Log } from '#runtime';

/** Long enough for the next task of an array. */
const UNUSED_MS = 60_000;

type Kind = 'workdir' | 'results';

interface Download {
  file: string;
  done: Promise<void>;
  /** The attempts that need it, each with a way to tell it that it cannot have it. */
  users: Map<string, (error: unknown) => void>;
  finished: boolean;
  cancel: AbortController;
  expiry?: NodeJS.Timeout;
}

/** Downloaded archives. Attempts that need the same one share it. */
export class Archives {
  private readonly downloads = new Map<string, Download>();
  private made = 0;

  constructor(
    private readonly folder: string,
    private readonly bytes: ByteCall<'file.read'>,
    private readonly log: Log,
  ) {
    for (const file of readdirSync(folder)) rmSync(join(folder, file), { force: true });
  }

  /** The archive's file, which stays until the attempt is released. */
  acquire(attempt: string, kind: Kind, digest: string): Promise<string> {
    const key = `${kind}-${digest}`;
    const download = this.downloads.get(key) ?? this.start(key, kind, digest);
    clearTimeout(download.expiry);
    return new Promise((resolve, reject) => {
      download.users.set(attempt, reject);
      download.done.then(() => resolve(download.file), reject);
    });
  }

  release(attempt: string): void {
    for (const [key, download] of this.downloads) {
      download.users.get(attempt)?.(new Error('the attempt was stopped'));
      if (!download.users.delete(attempt) || download.users.size > 0) continue;
      if (download.finished)
        download.expiry = setTimeout(() => void this.remove(key, download), UNUSED_MS).unref();
      else void this.remove(key, download);
    }
  }

  async close(): Promise<void> {
    await Promise.all([...this.downloads].map(([key, download]) => this.remove(key, download)));
  }

  private start(key: string, kind: Kind, digest: string): Download {
    const file = join(this.folder, `${key}-${++this.made}`);
    const cancel = new AbortController();
    // It begins once `acquire` has added the first user.
    const done = Promise.resolve().then(async () => {
      const parts = readParts(digest, (part) => this.readPart(download, kind, part));
      await pipeline(parts, createWriteStream(file), { signal: cancel.signal });
      download.finished = true;
    });
    const download: Download = { file, done, cancel, users: new Map(), finished: false };
    done.catch(() => this.remove(key, download));
    this.downloads.set(key, download);
    return download;
  }

  /** A part is asked for in the name of one attempt. If that one is over, the next takes its place. */
  private async readPart(
    { users, cancel }: Download,
    kind: Kind,
    part: number,
  ): Promise<ByteAnswer<'file.read'>> {
    for (const [attempt, refuse] of users) {
      try {
        return await this.bytes('file.read', { attempt, kind, part }, { signal: cancel.signal });
      } catch (error) {
        if (!(error instanceof BerthError) || error.code !== 'unknown-attempt') throw error;
        refuse(error);
        users.delete(attempt);
      }
    }
    throw new Error('no attempt needs it');
  }

  private async remove(key: string, download: Download): Promise<void> {
    if (this.downloads.get(key) !== download) return;
    this.downloads.delete(key);
    clearTimeout(download.expiry);
    download.cancel.abort();
    await download.done.catch(() => {});
    await rm(download.file, { force: true }).catch((err: unknown) =>
      this.log.warn({ err, file: download.file }, 'cannot remove an archive'),
    );
  }
}
