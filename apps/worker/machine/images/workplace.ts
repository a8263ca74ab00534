import { execFile } from 'node:child_process';
import { chmodSync, chownSync, mkdirSync } from 'node:fs';
import { link, lstat, readdir } from 'node:fs/promises';
import { join } from 'node:path';
import { setTimeout as delay } from 'node:timers/promises';
import { formatDuration } from '#contracts';
import { removeTree } from '../remove-tree.js';
import type { TaskUser } from '../task-user.js';
import { tooLarge, TransientFailure } from './failures.js';
import { runTool, type ToolCall } from './tools.js';

const TEMPORARY = 'tmp';
const LOOK_MS = 200;
/** Measuring takes at most a tenth of the time, however many files there are. */
const MEASURE_PAUSE_FACTOR = 10;

/** A folder of the cache, while it is being filled. */
export interface Room {
  folder: string;
  /** Fires when nobody waits for it any more. */
  signal: AbortSignal;
  /** Evicts for that many more bytes. Rejects if the disk has no room for them. */
  reserve(bytes: number): Promise<void>;
}

export interface WorkplaceSettings {
  perl: string;
  maxImageBytes: number;
  /** How long a tool may go without writing anything. */
  stallMs: number;
}

export const fileNameOf = (digest: string): string => digest.slice('sha256:'.length);

/** du(1) follows no link. It fails for files that go while it counts, and prints a total all the same. */
export function diskUsage(folder: string): Promise<number> {
  return new Promise((resolve) =>
    execFile('du', ['-sk', folder], { maxBuffer: Infinity }, (_error, stdout) =>
      resolve((Number.parseInt(stdout) || 0) * 1024),
    ),
  );
}

/** Whatever the umask. */
export function makeFolder(path: string, mode: number): string {
  mkdirSync(path, { recursive: true, mode });
  chmodSync(path, mode);
  return path;
}

/**
 * Links a file into a folder of the worker's, and gives its size. Only there can it be read safely: where a tool has
 * left it, a task of the same user could put a link in its place.
 */
export async function takeFile(from: string, to: string): Promise<number> {
  await link(from, to);
  const stats = await lstat(to);
  if (!stats.isFile()) throw new Error('its download was changed on the node');
  return stats.size;
}

/** Where tools work for a task's user. Nothing of an image is written with any other rights. */
export class Workplace {
  readonly temporary: string;

  constructor(
    readonly settings: WorkplaceSettings,
    readonly room: Room,
    readonly user: TaskUser | undefined,
  ) {
    this.temporary = this.usersFolder(TEMPORARY);
  }

  at(...names: string[]): string {
    return join(this.room.folder, ...names);
  }

  /** The user can fill it, but not replace it, and nobody else can enter it. */
  usersFolder(name: string): string {
    return this.give(makeFolder(this.at(name), 0o700));
  }

  give(path: string): string {
    if (this.user) chownSync(path, this.user.uid, this.user.gid);
    return path;
  }

  async remove(...names: string[]): Promise<void> {
    await Promise.all(names.map((name) => removeTree(this.at(name))));
  }

  /** For another try. */
  async clear(): Promise<void> {
    await this.remove(...(await readdir(this.room.folder)).filter((name) => name !== TEMPORARY));
  }

  /** Stops the tool if it stalls, fills the disk, or writes more into `output` than an image may have. */
  async run(
    command: string[],
    { output, ...call }: Pick<ToolCall, 'env' | 'handed'> & { output?: string } = {},
  ): Promise<Buffer> {
    const stop = new AbortController();
    const { settings, room, user, temporary } = this;
    const signal = AbortSignal.any([room.signal, stop.signal]);
    this.watch(output, signal).catch((error: unknown) => stop.abort(error));
    return runTool(settings.perl, command, { ...call, user, temporary, signal }).finally(() => stop.abort());
  }

  private async watch(output: string | undefined, signal: AbortSignal): Promise<void> {
    const { maxImageBytes, stallMs } = this.settings;
    const folders = [this.temporary, ...(output ? [output] : [])];
    let [sizes, grewAtMs, measureAtMs] = ['', performance.now(), 0];
    for (;;) {
      await delay(LOOK_MS, undefined, { signal });
      await this.room.reserve(0);
      const beganMs = performance.now();
      if (beganMs < measureAtMs) continue;
      const measured = await Promise.all(folders.map(diskUsage));
      const nowMs = performance.now();
      measureAtMs = nowMs + (nowMs - beganMs) * MEASURE_PAUSE_FACTOR;
      if (Math.max(...measured) > maxImageBytes) throw tooLarge('it takes', maxImageBytes);
      if (measured.join() !== sizes) [sizes, grewAtMs] = [measured.join(), nowMs];
      else if (beganMs - grewAtMs > stallMs)
        throw new TransientFailure(`it made no progress for ${formatDuration(stallMs)}`);
    }
  }
}
